#include "et/backend/nccl_backend.h"

#include <c10/core/Event.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "et/backend/flat_tensors.h"
#include "et/backend/torch_versions.h"
#include "et/backend/wrappers.h"

namespace et {
namespace {

using enum CollectiveKind;

// Returns non-owning views to pass to c10d. Its work handle keeps its tensors alive, and the
// Completion holds that handle until the pass ends, so owning tensors would be freed late. NcclWork
// owns the memory instead, until the compute stream has been told to wait for the call. Freeing is
// safe from then on, because the allocator reuses memory only in that stream's order.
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
struct NcclLaunch {
  // The time-out counts from now and not from the launch, as the host may be far ahead of the GPU.
  Result<WorkTime> WaitOnHost() const {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (!(handle ? handle->isCompleted() : ended->query())) {
      if (std::chrono::steady_clock::now() > deadline) {
        group->abort();  // Otherwise NCCL's kernel would spin on the device forever.
        return TraceError(
            fmt::format("it did not end within {:g} s, so its communicator was aborted",
                        std::chrono::duration<double>(timeout).count()));
      }
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    if (handle && handle->exception()) std::rethrow_exception(handle->exception());
    // c10d's watchdog marks a time-out on its own copy of the handle, so ask the group instead.
    if (group->getError() != c10d::ErrorType::SUCCESS && !EndedBeforeAbort()) {
      return TraceError("its communicator was aborted, after a time-out or an error of NCCL's");
    }
    return WorkTime{.running_us = 1000 * Milliseconds()};
  }

  double Milliseconds() const {
    return handle ? handle->getDuration() : began->elapsedTime(*ended);
  }

  bool EndedBeforeAbort() const {
    // A blocking call has no result to ask, but one that ran into the time-out took about that
    // long.
    if (!handle) {
      return group->getError() == c10d::ErrorType::TIMEOUT &&
             2 * Milliseconds() < static_cast<double>(timeout.count());
    }
    const auto result = handle->getFutureResult();
    return result->completed() &&
           result->value().toInt() == static_cast<int>(c10d::WorkResult::SUCCESS);
  }

  C10dGroup group;
  std::chrono::milliseconds timeout;
  C10dWork handle;
  // The batch's sends and receives so far. EndBatch starts them together.
  std::vector<std::pair<PreparedComm, IoTensors>> deferred;
  bool is_awaited = false;
  // Around a blocking call, which runs on the caller's stream and has no handle.
  std::optional<c10::Event> began;
  std::optional<c10::Event> ended;
};

struct NcclWork : Work {
  Status Wait() override {
    return Guarded([&]() -> Status {
      if (!launch->deferred.empty()) return TraceError("it was waited for before its batch ended");
      if (!std::exchange(launch->is_awaited, true) && launch->handle) launch->handle->wait();
      finish();
      return Ok();
    });
  }

  Completion TakeCompletion() override {
    return [kept = launch] { return Guarded([&] { return kept->WaitOnHost(); }); };
  }

  std::shared_ptr<NcclLaunch> launch;
  std::function<void()> finish;  // Owns the tensors.
};

bool NcclLacks(const PreparedComm& call) {
  return call.collective.kind == kAllGatherCoalesced || !IsPlainReduction(call) ||
         (Reduces(call.collective.kind) && call.reduction >= Reduction::kBitAnd);
}

bool IsEvenListGather(const Collective& call) {
  return call.kind == kAllGather &&
         std::ranges::min(call.out_numel) == std::ranges::max(call.out_numel);
}

// Gathers into one flat tensor and copies to the outputs. c10d would do the same, but its work
// handle would keep the flat tensor alive.
void StartListGather(c10d::Backend& group, PreparedComm call, const FlatTensors& flat,
                     NcclWork& work) {
  const at::Tensor& own = flat.inputs().front();
  const at::Tensor gathered = own.new_empty({call.group_size(), own.numel()});
  call.collective.kind = kAllGatherIntoTensor;
  work.launch->handle = StartCall(group, call, Borrow({{own}, {gathered}}), /*is_nccl=*/true);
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
      // NCCL creates a communicator at its first use, which needs all members. That first use could
      // be a batch of transfers between only some of them, so run a barrier first.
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
    if (call.is_self_transfer()) return self_transfers_.Launch(call, tensors);
    if (MustBeStaged(call)) return Stage(call, any.front());
    auto work = std::make_unique<NcclWork>();
    Start(call, FlatTensors(tensors), *work);
    return std::unique_ptr<Work>(std::move(work));
  }

  Result<std::unique_ptr<Work>> LaunchOnHost(const PreparedComm& call, const IoTensors& tensors) {
    if (!setup_.host_backend) return TraceError("NCCL cannot carry it, and Gloo was not started");
    used_host_ = true;
    return setup_.host_backend->Launch(call, tensors);
  }

  // Runs a send or receive on the host backend, with a host copy of its tensor.
  Result<std::unique_ptr<Work>> Stage(const PreparedComm& call, const at::Tensor& tensor) {
    const at::Tensor copy = tensor.cpu();
    Result<std::unique_ptr<Work>> work = LaunchOnHost(call, {{copy}, {copy}});
    if (!work.ok() || call.collective.kind == kSend) return work;
    return RunAfterWait(*std::move(work), [tensor, copy] { tensor.copy_(copy); });
  }

  void Start(const PreparedComm& call, const FlatTensors& flat, NcclWork& work) {
    const C10dGroup& group = groups_.at(call.group);
    work.launch = call.batch != Batch::kAlone && batch_
                      ? batch_
                      : std::make_shared<NcclLaunch>(group, setup_.timeout);
    work.finish = [flat, receives = call.collective.kind != kSend] {
      if (receives) flat.CopyBack();
    };
    if (IsBarrier(call.collective.kind)) {
      work.launch->handle = Barrier(*group);
      return;
    }
    if (call.blocks) Mark(work.launch->began);
    if (call.batch != Batch::kAlone) {
      batch_ = work.launch;
      batch_->deferred.emplace_back(call, Borrow({flat.inputs(), flat.outputs()}));
    } else if (IsEvenListGather(call.collective) && !GathersListsInPlace(*group)) {
      StartListGather(*group, call, flat, work);
    } else if (NcclLacks(call)) {
      const ByteExchange exchange(call, flat);
      work.launch->handle =
          StartCall(*group, exchange.AsAllToAll(call),
                    Borrow({{exchange.sent}, {exchange.received}}), /*is_nccl=*/true);
      work.finish = [=] { exchange.Finish(call, flat); };
    } else {
      work.launch->handle =
          StartCall(*group, call, Borrow({flat.inputs(), flat.outputs()}), /*is_nccl=*/true);
    }
    if (call.blocks) Mark(work.launch->ended);
  }

  void Mark(std::optional<c10::Event>& event) const {
    if (!setup_.device.is_cuda()) return;
    event.emplace(c10::kCUDA, TimingFlag<c10::EventFlag>())
        .record(c10::impl::getDeviceGuardImpl(c10::kCUDA)->getStream(setup_.device));
  }

  void EndBatch() {
    const std::shared_ptr<NcclLaunch> batch = std::exchange(batch_, nullptr);
    if (!batch) return;
    batch->group->startCoalescing();
    for (const auto& [call, tensors] : std::exchange(batch->deferred, {})) {
      StartCall(*batch->group, call, tensors, /*is_nccl=*/true);
    }
    batch->handle = batch->group->endCoalescing();
  }

  NcclSetup setup_;
  std::map<int, C10dGroup> groups_;
  std::shared_ptr<NcclLaunch> batch_;  // The batch that has begun and not yet ended, if any.
  SelfTransfers self_transfers_;
  bool used_host_ = false;
};

}  // namespace

std::unique_ptr<CommBackend> MakeNcclBackend(NcclSetup setup) {
  return std::make_unique<NcclBackend>(std::move(setup));
}

}  // namespace et
