#pragma once

#include <fmt/format.h>

#include <array>
#include <deque>
#include <map>
#include <utility>

#include "et/backend/flat_tensors.h"

namespace et {

// NCCL lets a rank send to itself within a batch. This serves the backends that have no connection
// for that: the data is copied as soon as both the send and the receive have been posted.
class SelfTransfers {
 public:
  // Fails if a send and its receive differ in size.
  Status Post(const PreparedComm& call, const FlatTensors& tensors) {
    auto& [sends, receives] = unpaired_[{call.group, call.collective.tag}];
    (call.collective.kind == CollectiveKind::kSend ? sends : receives).push_back(tensors);
    if (sends.empty() || receives.empty()) return Ok();
    const at::Tensor& source = sends.front().inputs().front();
    const at::Tensor& target = receives.front().outputs().front();
    if (source.nbytes() != target.nbytes()) {
      return TraceError(fmt::format("the rank sends itself {} bytes but receives {}",
                                    source.nbytes(), target.nbytes()));
    }
    AsBytes(target).copy_(AsBytes(source));
    receives.front().CopyBack();
    sends.pop_front();
    receives.pop_front();
    return Ok();
  }

 private:
  // By group and tag.
  std::map<std::pair<int, int>, std::array<std::deque<FlatTensors>, 2>> unpaired_;
};

}  // namespace et
