#include "et/backend/gloo_backend.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "et/backend/gloo_group.h"
#include "et/backend/plain_work.h"
#include "et/backend/wrappers.h"

namespace et {
namespace {

using enum CollectiveKind;
using Clock = std::chrono::steady_clock;

// When each of a group's worker threads last ended a call.
using Workers = std::vector<Clock::time_point>;

// Returns a Completion that times the call, taking it to start once launched and a worker is free.
Completion TimeCall(const C10dWork& handle, Clock::time_point launch, Workers& workers) {
  const auto end = std::make_shared<Clock::time_point>();
  // The callback runs before any wait for the call returns.
  handle->getFuture()->addCallback([end](c10::ivalue::Future&) { *end = Clock::now(); },
                                   /*uses_future=*/false);
  return [launch, end, &workers]() -> Result<WorkTime> {
    using Microseconds = std::chrono::duration<double, std::micro>;
    const Clock::time_point free = std::exchange(*std::ranges::min_element(workers), *end);
    const Clock::time_point start = std::clamp(free, launch, *end);
    return WorkTime{Microseconds(start - launch).count(), Microseconds(*end - start).count()};
  };
}

bool IsUneven(const std::vector<std::int64_t>& sizes) {
  return std::ranges::adjacent_find(sizes, std::not_equal_to()) != sizes.end();
}

// Whether the call must run as a ByteExchange. Uses only facts that all members share, so that they
// agree. True for any list all-to-all, since a rank can't know whether the others' lists are even.
bool GlooLacks(const PreparedComm& call) {
  const CollectiveKind kind = call.collective.kind;
  return kind == kAllToAll || !IsPlainReduction(call) ||
         ((kind == kAllGather || kind == kReduceScatter) && IsUneven(SharedSizes(call.collective)));
}

// Gloo has no future for a send, receive or reduce-scatter, which end only when waited for.
bool HasFuture(const PreparedComm& call) {
  const CollectiveKind kind = call.collective.kind;
  const bool scatters = Reduces(kind) && !IsInPlace(kind);
  return !IsTransfer(kind) && (!scatters || GlooLacks(call));
}

class GlooBackend : public CommBackend {
 public:
  explicit GlooBackend(const Rendezvous& rendezvous) : rendezvous_(rendezvous) {}

  std::string Name() const override { return "Gloo"; }

  Status CreateGroups(std::span<const Group> groups) override {
    return Guarded([&] {
      groups_ =
          CreateOwnGroups(MakeGlooGroupFactory(rendezvous_), groups, rendezvous_.identity().rank);
      const Workers idle(GlooWorkerCount(rendezvous_.identity()));
      for (const auto& [number, group] : groups_) workers_[number] = idle;
      return Ok();
    });
  }

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                       const IoTensors& tensors) override {
    return Guarded([&]() -> Result<std::unique_ptr<Work>> {
      if (call.is_self_transfer()) return self_transfers_.Launch(call, tensors);
      auto work = std::make_unique<PlainWork>();
      const Clock::time_point launch = Clock::now();
      work->Start(*groups_.at(call.group), call, tensors, GlooLacks(call));
      if (HasFuture(call)) {
        work->completion = TimeCall(work->handle, launch, workers_[call.group]);
      }
      return std::unique_ptr<Work>(std::move(work));
    });
  }

 private:
  const Rendezvous& rendezvous_;
  std::map<int, C10dGroup> groups_;
  std::map<int, Workers> workers_;
  SelfTransfers self_transfers_;
};

}  // namespace

std::unique_ptr<CommBackend> MakeGlooBackend(const Rendezvous& rendezvous) {
  return std::make_unique<GlooBackend>(rendezvous);
}

}  // namespace et
