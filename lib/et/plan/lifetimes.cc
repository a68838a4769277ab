#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "et/base/numbers.h"
#include "et/plan/passes.h"

namespace et {
namespace {

// Both ends are included.
struct Lifetime {
  StepIndex first = kNone;
  StepIndex last = kNone;

  void Extend(StepIndex step) {
    if (first == kNone) first = step;
    last = step;
  }
};

struct Lifetimes {
  std::vector<Lifetime> values;
  std::vector<Lifetime> storages;
};

Lifetimes FindSupplies(Plan& plan) {
  Lifetimes lifetimes{std::vector<Lifetime>(plan.values.size()),
                      std::vector<Lifetime>(plan.storages.size())};
  for (StepIndex index = 0; index < std::ssize(plan.steps); ++index) {
    Step& step = plan.steps[index];
    const auto use = [&](ValueIndex value, bool must_exist) {
      if (value == kNone) return;
      if (must_exist && lifetimes.values[value].first == kNone) {
        step.supplies.push_back(value);
        plan.storages[plan.StorageOf(value)].is_viewed = true;
      }
      lifetimes.values[value].Extend(index);
      lifetimes.storages[plan.StorageOf(value)].Extend(index);
    };
    for (const ValueIndex input : step.inputs) use(input, true);
    for (const ValueIndex output : step.outputs) {
      use(output, step.kind == Step::Kind::kCollective);
    }
    if (plan.streams.steps.empty()) continue;
    for (const ValueIndex held : plan.streams.steps[index].holds) use(held, false);
  }
  return lifetimes;
}

// Tracks which bytes of an uninitialized allocation have been written.
class WrittenBytes {
 public:
  void Add(const RecordedTensor& tensor) {
    if (tensor.layout->Span() > tensor.numel()) {
      // Non-dense views are assumed to be column slices of one matrix, which do not overlap.
      if (strided_.emplace(tensor.offset, tensor.layout).second) {
        strided_bytes_ = SaturatingAdd(strided_bytes_, BytesOfElements(tensor));
      }
      return;
    }
    std::int64_t begin = tensor.BeginByte();
    std::int64_t end = tensor.EndByte();
    for (auto next = ranges_.lower_bound(begin); next != ranges_.end() && next->second <= end;) {
      begin = std::min(begin, next->second);
      end = std::max(end, next->first);
      next = ranges_.erase(next);
    }
    ranges_[end] = begin;
  }

  bool Covers(const RecordedTensor& tensor, std::int64_t storage_bytes) const {
    const auto range = ranges_.lower_bound(tensor.EndByte());
    return (range != ranges_.end() && range->second <= tensor.BeginByte()) ||
           strided_bytes_ >= storage_bytes || strided_.contains({tensor.offset, tensor.layout});
  }

 private:
  std::map<std::int64_t, std::int64_t> ranges_;  // Disjoint ranges: end byte to begin byte.
  std::set<std::pair<std::int64_t, const TensorLayout*>> strided_;
  std::int64_t strided_bytes_ = 0;
};

// Sets `is_written` on storages, and `fills_output` on each `empty` that is read before a step
// writes it, as that would give NaNs and invalid indices. In the job, Python, a fused kernel or an
// unreplayed collective may have filled it. A bucket's padding is never filled.
void FindWritesAndFills(Plan& plan) {
  // Uninitialized storages, each with the step that allocated it.
  std::map<StorageIndex, std::pair<Step*, WrittenBytes>> unfilled;
  const auto touch = [&](ValueIndex value, Access access) {
    if (value == kNone || access == Access::kNone) return;
    PlannedStorage& storage = plan.storages[plan.StorageOf(value)];
    if (access != Access::kRead) storage.is_written = true;
    const auto found = unfilled.find(plan.StorageOf(value));
    if (found == unfilled.end()) return;
    auto& [allocation, written] = found->second;
    if (access == Access::kOverwrite) {
      written.Add(*plan.values[value].tensor);
    } else if (!written.Covers(*plan.values[value].tensor, storage.bytes)) {
      allocation->fills_output = true;
      unfilled.erase(found);
    }
  };
  for (Step& step : plan.steps) {
    // Waits, and steps that stand in for an operator, neither read nor write their inputs.
    if (step.kind == Step::Kind::kWait || step.kind == Step::Kind::kStandIn) continue;
    for (std::size_t i = 0; i < step.inputs.size(); ++i) touch(step.inputs[i], step.accesses[i]);
    const bool is_in_place = step.outputs == step.inputs;
    for (const ValueIndex output : step.outputs) {
      if (step.kind == Step::Kind::kCollective) {
        if (!is_in_place) touch(output, Access::kOverwrite);
      } else if (output != kNone && OnlyAllocates(plan.NodeOf(step)) &&
                 plan.storages[plan.StorageOf(output)].first_tensor == plan.values[output].tensor) {
        unfilled[plan.StorageOf(output)] = {&step, {}};
      }
    }
  }
}

std::vector<std::int64_t> LiveBytes(const Plan& plan, const std::vector<Lifetime>& lifetimes,
                                    bool recycles) {
  // Cap the sizes so that the sums cannot overflow. The cap is more than any machine's memory.
  const std::int64_t cap = kSaturated / (std::ssize(plan.storages) + 2);
  std::vector<std::int64_t> change(plan.steps.size() + 1);
  for (std::size_t storage = 0; storage < lifetimes.size(); ++storage) {
    if (lifetimes[storage].first == kNone) continue;
    const std::int64_t bytes = std::clamp<std::int64_t>(plan.storages[storage].bytes, 0, cap);
    const bool is_kept = plan.storages[storage].is_input && !recycles;
    change[is_kept ? 0 : lifetimes[storage].first] += bytes;
    change[is_kept ? plan.steps.size() : lifetimes[storage].last + 1] -= bytes;
  }
  std::vector<std::int64_t> bytes(plan.steps.size());
  std::int64_t live = 0;
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    live += change[step];
    const bool runs = plan.steps[step].kind == Step::Kind::kOperator;
    bytes[step] = live + (runs ? std::min(plan.steps[step].scratch_bytes, cap) : 0);
  }
  return bytes;
}

std::int64_t Peak(const std::vector<std::int64_t>& bytes) {
  return bytes.empty() ? 0 : std::ranges::max(bytes);
}

}  // namespace

void AssignLifetimes(Plan& plan) {
  const Lifetimes lifetimes = FindSupplies(plan);
  FindWritesAndFills(plan);
  for (ValueIndex value = 0; value < std::ssize(plan.values); ++value) {
    const StepIndex last = lifetimes.values[value].last;
    if (last != kNone) plan.steps[last].releases.push_back(value);
  }
  for (StorageIndex storage = 0; storage < std::ssize(plan.storages); ++storage) {
    const StepIndex last = lifetimes.storages[storage].last;
    if (last != kNone && plan.storages[storage].is_viewed) {
      plan.steps[last].storage_releases.push_back(storage);
    }
  }
  plan.live_bytes = LiveBytes(plan, lifetimes.storages, plan.options.recycle_storages);
  plan.cost.peak_bytes = Peak(plan.live_bytes);
  plan.cost.recycled_peak_bytes = Peak(LiveBytes(plan, lifetimes.storages, /*recycles=*/true));
}

}  // namespace et
