#include "et/backend/nccl_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "et/backend/byte_exchange.h"
#include "et/backend/self_transfers.h"
#include "et/backend/torch_versions.h"

namespace et {
namespace {

using enum CollectiveKind;

// c10d's handle keeps a call's tensors, and the completion needs the handle until the pass ends. So
// c10d gets tensors that own nothing, and NcclWork keeps the memory until the compute stream has
// been told to wait. The allocator reuses memory only in that stream's order, which is then safe.
IoTensors Borrow(IoTensors tensors) {
  for (std::vector<at::Tensor>* side : {&tensors.inputs, &tensors.outputs}) {
    for (at::Tensor& flat : *side) {
      const c10::Storage storage(c10::Storage::use_byte_size_t(), flat.nbytes(),
                                 c10::DataPtr(flat.data_ptr(), flat.device()));
      flat = ViewOfStorage(storage, flat.scalar_type(), {flat.numel()}, {1}, 0);
    }
  }
  return tensors;
}

// One launch on a communicator: a collective, or a whole batch of transfers.
struct Flight {
  // The host may be far ahead of the device, so the time-out runs from here.
  Result<WorkTime> Land() const {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (!handle->isCompleted()) {
      if (std::chrono::steady_clock::now() > deadline) {
        group->abort();  // Or its kernel would spin on the device for ever.
        return TraceError(
            fmt::format("it did not end within {:g} s, so its communicator was aborted",
                        std::chrono::duration<double>(timeout).count()));
      }
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    if (const std::exception_ptr error = handle->exception()) std::rethrow_exception(error);
    // c10d's watchdog notes a time-out on its own copy of the handle, so only the group tells.
    if (group->getError() != c10d::ErrorType::SUCCESS && !EndedBeforeAbort()) {
      return TraceError("its communicator was aborted, after a time-out or an error of NCCL's");
    }
    return WorkTime{.running_us = 1000.0 * handle->getDuration()};
  }

  bool EndedBeforeAbort() const {
    const auto result = handle->getFutureResult();
    return result->completed() &&
           result->value().toInt() == static_cast<int>(c10d::WorkResult::SUCCESS);
  }

  C10dGroup group;
  std::chrono::milliseconds timeout;
  C10dWork handle;
  std::vector<std::pair<PreparedComm, IoTensors>> held_back;  // Until their batch ends.
  bool is_awaited = false;
};

struct NcclWork : Work {
  Status Wait() override {
    return Guarded([&]() -> Status {
      if (flight && !flight->handle) {
        return TraceError("it was waited for before its batch ended");
      }
      if (flight && !std::exchange(flight->is_awaited, true)) flight->handle->wait();
      if (finish) finish();
      return Ok();
    });
  }

  Completion TakeCompletion() override {
    if (!flight) return nullptr;
    return [landing = flight] { return Guarded([&] { return landing->Land(); }); };
  }

  std::shared_ptr<Flight> flight;
  std::function<void()> finish;  // Owns the tensors.
};

// A call of the host's backend on copies of tensors that lie on the device.
struct StagedWork : Work {
  Status Wait() override {
    Status status = staged->Wait();
    if (status.ok() && target.defined()) target.copy_(copy);
    return status;
  }

  std::unique_ptr<Work> staged;
  at::Tensor copy;
  at::Tensor target;
};

bool NcclLacks(const PreparedComm& call) {
  return call.collective.kind == kAllGatherCoalesced || !IsPlainReduction(call) ||
         (Reduces(call.collective.kind) && call.reduction >= Reduction::kBitAnd);
}

bool IsEvenListGather(const Collective& call) {
  return call.kind == kAllGather &&
         std::ranges::min(call.out_numel) == std::ranges::max(call.out_numel);
}

// c10d also gathers into one tensor and copies from it, but its handle would keep that tensor.
void StartListGather(c10d::Backend& group, PreparedComm call, const FlatTensors& flat,
                     NcclWork& work) {
  const at::Tensor& own = flat.inputs().front();
  const at::Tensor gathered = own.new_empty({call.group_size(), own.numel()});
  call.collective.kind = kAllGatherIntoTensor;
  work.flight->handle = StartCall(group, call, Borrow({{own}, {gathered}}), /*averages=*/true);
  work.finish = [flat, gathered] {
    for (std::int64_t member = 0; member < gathered.size(0); ++member) {
      flat.outputs()[member].copy_(gathered[member]);
    }
    flat.CopyBack();
  };
}

class NcclBackend : public CommBackend {
 public:
  explicit NcclBackend(NcclSetup setup) : setup_(std::move(setup)) {}

  std::string Name() const override {
    return used_host_ ? "NCCL, and Gloo for what it cannot carry" : "NCCL";
  }

  Status CreateGroups(std::span<const Group> groups) override {
    Status created = setup_.host_backend ? setup_.host_backend->CreateGroups(groups) : Ok();
    if (!created.ok()) return created;
    return Guarded([&] {
      groups_ = CreateOwnGroups(setup_.create_group, groups, setup_.rank);
      // A communicator is made at its first use, by all members together. A batch of transfers
      // runs on it, but need not involve them all.
      for (const auto& [number, group] : groups_) Barrier(*group)->wait();
      return Ok();
    });
  }

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                       const IoTensors& tensors) override {
    return Guarded([&]() -> Result<std::unique_ptr<Work>> {
      Result<std::unique_ptr<Work>> work = Route(call, tensors);
      if (call.batch == Batch::kEnds) EndBatch();
      return work;
    });
  }

 private:
  C10dWork Barrier(c10d::Backend& group) const {
    c10d::BarrierOptions options;
    options.device_ids = {setup_.device.index()};
    options.device = setup_.device;
    return group.barrier(options);
  }

  Result<std::unique_ptr<Work>> Route(const PreparedComm& call, const IoTensors& tensors) {
    const std::vector<at::Tensor>& any = tensors.inputs.empty() ? tensors.outputs : tensors.inputs;
    if (!any.empty() && any.front().device() != setup_.device) {
      return LaunchOnHost(call, tensors);
    }
    auto work = std::make_unique<NcclWork>();
    if (call.collective.peer == call.group_rank()) {
      const Status posted = self_transfers_.Post(call, FlatTensors(tensors));
      if (!posted.ok()) return posted.error();
    } else if (MustBeStaged(call)) {
      return Stage(call, any.front());
    } else {
      Start(call, FlatTensors(tensors), *work);
    }
    return std::unique_ptr<Work>(std::move(work));
  }

  Result<std::unique_ptr<Work>> LaunchOnHost(const PreparedComm& call, const IoTensors& tensors) {
    if (!setup_.host_backend) return TraceError("NCCL cannot carry it, and Gloo was not started");
    used_host_ = true;
    return setup_.host_backend->Launch(call, tensors);
  }

  Result<std::unique_ptr<Work>> Stage(const PreparedComm& call, const at::Tensor& tensor) {
    auto work = std::make_unique<StagedWork>();
    work->copy = tensor.cpu();
    if (call.collective.kind != kSend) work->target = tensor;
    Result<std::unique_ptr<Work>> staged = LaunchOnHost(call, {{work->copy}, {work->copy}});
    if (!staged.ok()) return staged;
    work->staged = *std::move(staged);
    return std::unique_ptr<Work>(std::move(work));
  }

  void Start(const PreparedComm& call, const FlatTensors& flat, NcclWork& work) {
    const C10dGroup& group = groups_.at(call.group);
    work.flight = call.batch != Batch::kAlone && batch_
                      ? batch_
                      : std::make_shared<Flight>(group, setup_.timeout);
    work.finish = [flat, receives = call.collective.kind != kSend] {
      if (receives) flat.CopyBack();
    };
    if (IsBarrier(call.collective.kind)) {
      work.flight->handle = Barrier(*group);
    } else if (call.batch != Batch::kAlone) {
      batch_ = work.flight;
      batch_->held_back.emplace_back(call, Borrow({flat.inputs(), flat.outputs()}));
    } else if (IsEvenListGather(call.collective) && !GathersListsInPlace(*group)) {
      StartListGather(*group, call, flat, work);
    } else if (NcclLacks(call)) {
      const ByteExchange exchange(call, flat);
      work.flight->handle =
          StartCall(*group, exchange.AsAllToAll(call),
                    Borrow({{exchange.sent}, {exchange.received}}), /*averages=*/true);
      work.finish = [=] {
        exchange.Finish(call, flat);
        flat.CopyBack();
      };
    } else {
      work.flight->handle =
          StartCall(*group, call, Borrow({flat.inputs(), flat.outputs()}), /*averages=*/true);
    }
  }

  void EndBatch() {
    const std::shared_ptr<Flight> batch = std::exchange(batch_, nullptr);
    if (!batch) return;
    batch->group->startCoalescing();
    for (const auto& [call, tensors] : std::exchange(batch->held_back, {})) {
      StartCall(*batch->group, call, tensors, /*averages=*/true);
    }
    batch->handle = batch->group->endCoalescing();
  }

  NcclSetup setup_;
  std::map<int, C10dGroup> groups_;
  std::shared_ptr<Flight> batch_;  // The one that has begun.
  SelfTransfers self_transfers_;
  bool used_host_ = false;
};

}  // namespace

std::unique_ptr<CommBackend> MakeNcclBackend(NcclSetup setup) {
  return std::make_unique<NcclBackend>(std::move(setup));
}

}  // namespace et
