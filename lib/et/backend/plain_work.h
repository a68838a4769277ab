#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "et/backend/c10d_launch.h"
#include "et/backend/flat_tensors.h"

namespace et {

// The Work of a call on a c10d backend without streams. Wait also copies results to the outputs.
struct PlainWork : Work {
  // With `as_bytes`, the call runs as a ByteExchange, which every backend supports.
  template <typename AnyGroup>
  void Start(AnyGroup& group, const PreparedComm& call, const IoTensors& tensors, bool as_bytes) {
    const CollectiveKind kind = call.collective.kind;
    if (kind == CollectiveKind::kAllReduce && tensors.inputs.front().is_sparse()) {
      std::vector<at::Tensor> sparse = tensors.inputs;
      handle = group.allreduce(sparse);
      return;
    }
    const FlatTensors flat(tensors);
    if (as_bytes) {
      const ByteExchange exchange(call, flat);
      handle = StartCall(group, exchange.AsAllToAll(call), {{exchange.sent}, {exchange.received}},
                         /*is_nccl=*/false);
      finish = [=] { exchange.Finish(call, flat); };
      return;
    }
    handle = StartCall(group, call, {flat.inputs(), flat.outputs()}, /*is_nccl=*/false);
    const int divisor = Reduces(kind) && call.reduction == Reduction::kAvg ? call.group_size() : 1;
    finish = [=] {
      for (const at::Tensor& output : flat.outputs()) {
        if (divisor > 1) output.div_(divisor);
      }
      if (kind != CollectiveKind::kSend) flat.CopyBack();
    };
  }

  Status Wait() override {
    return Guarded([&] {
      handle->wait();
      if (finish) finish();
      return Ok();
    });
  }
  Completion TakeCompletion() override { return std::move(completion); }

  C10dWork handle;
  std::function<void()> finish;
  Completion completion;
};

}  // namespace et
