#include <algorithm>
#include <bit>
#include <limits>
#include <span>
#include <tuple>
#include <utility>

#include "et/plan/passes.h"
#include "et/plan/touches.h"

namespace et {
namespace {

// Finds the in-flight collectives whose buffers overlap a tensor. It compares byte ranges, because
// some buckets of one flat storage are reduced while others are still being filled. Any number may
// be in flight, so buffers are sorted by first byte, with a segment tree of their maximum end.
class HeldBuffers {
 public:
  explicit HeldBuffers(const Plan& plan) : plan_(plan) {
    for (const Step& step : plan.steps) {
      if (step.kind != Step::Kind::kCollective) continue;
      ForEachTouch(step, [&](ValueIndex value, bool) { keys_.push_back(KeyOf(value)); });
    }
    std::ranges::sort(keys_);
    keys_.erase(std::ranges::unique(keys_).begin(), keys_.end());
    holders_.resize(keys_.size());
    leaves_ = std::bit_ceil(keys_.size());
    ends_.assign(2 * leaves_, kLowest);
  }

  void Add(ValueIndex value, int call) {
    const std::size_t slot = FirstFrom(KeyOf(value));
    holders_[slot].push_back(call);
    // kLowest marks an empty slot, so stay above it even for a damaged trace.
    SetEnd(slot, std::max<std::int64_t>(plan_.values[value].tensor->EndByte(), 0));
  }

  // Each Take function removes the matching buffers and appends their collectives to `calls`.
  void TakeOverlapping(ValueIndex value, SmallVector<int>& calls) {
    if (ends_[1] == kLowest) return;
    const StorageIndex storage = plan_.StorageOf(value);
    const RecordedTensor& tensor = *plan_.values[value].tensor;
    Take(FirstFrom({storage, kLowest, 0}), FirstFrom({storage, tensor.EndByte(), 0}),
         tensor.BeginByte(), calls);
    // A buffer of no bytes overlaps only itself.
    const std::size_t own = FirstFrom(KeyOf(value));
    if (own < keys_.size() && keys_[own] == KeyOf(value)) Take(own, own + 1, kLowest, calls);
  }

  void TakeAllIn(StorageIndex storage, SmallVector<int>& calls) {
    Take(FirstFrom({storage, kLowest, 0}), FirstFrom({storage + 1, kLowest, 0}), kLowest, calls);
  }

 private:
  // A buffer's storage, first byte and value.
  using Key = std::tuple<StorageIndex, std::int64_t, ValueIndex>;
  static constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();

  Key KeyOf(ValueIndex value) const {
    return {plan_.StorageOf(value), plan_.values[value].tensor->BeginByte(), value};
  }

  std::size_t FirstFrom(const Key& key) const {
    return std::ranges::lower_bound(keys_, key) - keys_.begin();
  }

  void SetEnd(std::size_t slot, std::int64_t end) {
    ends_[leaves_ + slot] = end;
    for (std::size_t node = (leaves_ + slot) / 2; node > 0; node /= 2) {
      ends_[node] = std::max(ends_[2 * node], ends_[(2 * node) + 1]);
    }
  }

  // Takes the slots in [first, last) whose buffers end after `byte`.
  void Take(std::size_t first, std::size_t last, std::int64_t byte, SmallVector<int>& calls) {
    for (first += leaves_, last += leaves_; first < last; first /= 2, last /= 2) {
      if (first % 2 == 1) TakeBelow(first++, byte, calls);
      if (last % 2 == 1) TakeBelow(--last, byte, calls);
    }
  }

  void TakeBelow(std::size_t node, std::int64_t byte, SmallVector<int>& calls) {
    if (ends_[node] <= byte) return;
    if (node < leaves_) {
      TakeBelow(2 * node, byte, calls);
      TakeBelow((2 * node) + 1, byte, calls);
      return;
    }
    SmallVector<int>& holders = holders_[node - leaves_];
    std::ranges::copy(holders, std::back_inserter(calls));
    holders.clear();
    SetEnd(node - leaves_, kLowest);
  }

  const Plan& plan_;
  std::vector<Key> keys_;
  std::vector<SmallVector<int>> holders_;  // Each buffer's calls, some maybe already awaited.
  std::size_t leaves_ = 0;
  std::vector<std::int64_t> ends_;  // The segment tree. Node n has the children 2n and 2n + 1.
};

class WaitPlacer {
 public:
  explicit WaitPlacer(Plan& plan) : plan_(plan), read_(plan), written_(read_) {}

  void Place() {
    std::vector<Step> steps = std::exchange(plan_.steps, {});
    plan_.steps.reserve(steps.size() + plan_.comms.collectives.size());
    for (Step& step : steps) {
      const Step* const recorded = step.kind == Step::Kind::kWait ? &step : nullptr;
      for (const int call : Conflicts(step)) Wait(call, recorded);
      if (recorded != nullptr) continue;
      if (step.kind == Step::Kind::kCollective) Launch(step, !IsAwaitedAtOnce(steps, step));
      plan_.steps.push_back(std::move(step));
    }
    for (int call = 0; call < std::ssize(launches_); ++call) Wait(call, nullptr);
  }

 private:
  SmallVector<int> Conflicts(const Step& step) {
    SmallVector<int> calls;
    if (step.kind == Step::Kind::kWait && step.call != kNone) calls.push_back(step.call);
    if (in_flight_ == 0) return calls;
    ForEachTouch(step, [&](ValueIndex value, bool writes) {
      const std::size_t known = calls.size();
      written_.TakeOverlapping(value, calls);
      if (writes) read_.TakeOverlapping(value, calls);
      for (const int call : std::span(calls).subspan(known)) {
        if (step.kind != Step::Kind::kOperator || launches_[call] == kNone) continue;
        plan_.early_uses.push_back(
            {plan_.steps[launches_[call]].node, step.node, plan_.values[value].tensor, writes});
      }
    });
    for (const StorageIndex storage : step.reclaims) {
      written_.TakeAllIn(storage, calls);
      read_.TakeAllIn(storage, calls);
    }
    std::ranges::sort(calls);
    return calls;
  }

  static bool IsAwaitedAtOnce(const std::vector<Step>& steps, const Step& launch) {
    const Step* const next = &launch + 1;
    return &launch != &steps.back() && next->kind == Step::Kind::kWait && next->call == launch.call;
  }

  void Launch(const Step& step, bool holds_buffers) {
    ++in_flight_;
    launches_.push_back(static_cast<StepIndex>(plan_.steps.size()));
    if (!holds_buffers) return;
    ForEachTouch(step, [&](ValueIndex value, bool writes) {
      (writes ? written_ : read_).Add(value, step.call);
    });
  }

  void Wait(int call, const Step* recorded) {
    const StepIndex launched = std::exchange(launches_[call], kNone);
    if (launched == kNone) return;
    const Step& launch = plan_.steps[launched];
    --in_flight_;
    plan_.comms.collectives[call].waited_after = static_cast<int>(launches_.size());
    // The wait lists the buffers, which keeps them alive while the work is in flight.
    plan_.steps.push_back(
        {.kind = Step::Kind::kWait,
         .node = recorded != nullptr ? recorded->node : launch.node,
         .call = call,
         .inputs = launch.inputs,
         .outputs = launch.outputs,
         .wait_source = recorded != nullptr ? recorded->wait_source : Source::kInferred});
  }

  Plan& plan_;
  std::vector<StepIndex> launches_;  // Each call's launching step; kNone once it is waited for.
  int in_flight_ = 0;
  HeldBuffers read_;
  HeldBuffers written_;
};

}  // namespace

void PlaceWaits(Plan& plan) {
  if (plan.comms.collectives.empty()) {
    std::erase_if(plan.steps, [](const Step& step) { return step.kind == Step::Kind::kWait; });
  } else {
    WaitPlacer(plan).Place();
  }
}

}  // namespace et
