#include <algorithm>
#include <unordered_map>
#include <utility>

#include "et/plan/passes.h"

namespace et {
namespace {

// Calls `visit` with each value that a step touches, and whether it writes it.
template <typename Visitor>
void ForEachTouch(const Step& step, const Visitor& visit) {
  for (std::size_t i = 0; i < step.accesses.size(); ++i) {
    if (step.inputs[i] != kNone && step.accesses[i] != Access::kNone) {
      visit(step.inputs[i], step.accesses[i] != Access::kRead);
    }
  }
  if (step.kind == Step::Kind::kCollective && step.outputs != step.inputs) {
    for (const ValueIndex output : step.outputs) visit(output, true);
  }
}

class WaitPlacer {
 public:
  explicit WaitPlacer(Plan& plan) : plan_(plan) {}

  void Place() {
    for (Step& step : std::exchange(plan_.steps, {})) {
      const Step* const recorded = step.kind == Step::Kind::kWait ? &step : nullptr;
      for (const int call : Conflicts(step)) Wait(call, recorded);
      if (recorded != nullptr) continue;
      if (step.kind == Step::Kind::kCollective) Launch(step);
      plan_.steps.push_back(std::move(step));
    }
    for (int call = 0; call < std::ssize(launches_); ++call) Wait(call, nullptr);
  }

 private:
  struct Buffer {
    int call;
    ValueIndex value;
    bool is_written;
  };

  // Buckets of one flat storage are reduced while others are still being filled, so it is byte
  // ranges that conflict, and not storages.
  bool Overlap(ValueIndex a, ValueIndex b) const {
    const RecordedTensor& first = *plan_.values[a].tensor;
    const RecordedTensor& second = *plan_.values[b].tensor;
    return a == b || (first.BeginByte() < second.EndByte() && second.BeginByte() < first.EndByte());
  }

  std::vector<int> Conflicts(const Step& step) {
    std::vector<int> calls;
    if (step.kind == Step::Kind::kWait && step.call != kNone) calls.push_back(step.call);
    if (in_flight_.empty()) return calls;
    ForEachTouch(step, [&](ValueIndex value, bool writes) {
      for (const Buffer& buffer : InFlight(plan_.StorageOf(value))) {
        if ((writes || buffer.is_written) && Overlap(value, buffer.value)) {
          calls.push_back(buffer.call);
        }
      }
    });
    for (const StorageIndex storage : step.reclaims) {
      for (const Buffer& buffer : InFlight(storage)) calls.push_back(buffer.call);
    }
    std::ranges::sort(calls);
    return calls;
  }

  std::span<const Buffer> InFlight(StorageIndex storage) const {
    const auto found = in_flight_.find(storage);
    return found == in_flight_.end() ? std::span<const Buffer>() : found->second;
  }

  void Launch(const Step& step) {
    launches_.push_back(static_cast<StepIndex>(plan_.steps.size()));
    ForEachTouch(step, [&](ValueIndex value, bool writes) {
      in_flight_[plan_.StorageOf(value)].push_back({step.call, value, writes});
    });
  }

  void Wait(int call, const Step* recorded) {
    const StepIndex launched = std::exchange(launches_[call], kNone);
    if (launched == kNone) return;
    const Step& launch = plan_.steps[launched];
    ForEachTouch(launch, [&](ValueIndex value, bool) {
      const auto buffers = in_flight_.find(plan_.StorageOf(value));
      if (buffers == in_flight_.end()) return;
      std::erase_if(buffers->second, [&](const Buffer& buffer) { return buffer.call == call; });
      if (buffers->second.empty()) in_flight_.erase(buffers);
    });
    plan_.comms.collectives[call].waited_after = static_cast<int>(launches_.size());
    // The wait lists the buffers, which keeps them alive while the work is in flight.
    plan_.steps.push_back({.kind = Step::Kind::kWait,
                           .node = recorded != nullptr ? recorded->node : launch.node,
                           .call = call,
                           .inputs = launch.inputs,
                           .outputs = launch.outputs,
                           .is_recorded_wait = recorded != nullptr});
  }

  Plan& plan_;
  std::vector<StepIndex> launches_;  // For each call so far; kNone once it has been waited for.
  std::unordered_map<StorageIndex, std::vector<Buffer>> in_flight_;
};

}  // namespace

void PlaceWaits(Plan& plan) { WaitPlacer(plan).Place(); }

}  // namespace et
