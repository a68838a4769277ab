#include "et/job/memory.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "et/job/caching_allocator.h"
#include "et/job/signatures.h"
#include "et/ops/idioms.h"
#include "et/ops/labels.h"
#include "et/plan/kernels.h"
#include "et/plan/touches.h"

namespace et {
namespace {

// What part of a step a node is in. Each of the later ones overrides the earlier.
enum class Phase : std::uint8_t { kForward, kBackward, kGradient, kUnshard, kOptimizer };

std::vector<Phase> FindPhases(const Program& program) {
  std::vector<Phase> phases(program.nodes.size());
  for (const NodeIndex index : program.tree.top_down()) {
    const Node& node = program.nodes[index];
    Phase own = Phase::kForward;
    if (node.schema == nullptr) {
      if (IsBackwardRange(node) || IsBackwardFunction(node)) own = Phase::kBackward;
      if (IsAccumulateGrad(node) || IsFsdpReduction(node)) own = Phase::kGradient;
      if (IsFsdpUnshard(node)) own = Phase::kUnshard;
      if (IsOptimizerStep(node)) own = Phase::kOptimizer;
    }
    const NodeIndex parent = program.tree.parent(index);
    phases[index] = parent == kNoNode ? own : std::max(own, phases[parent]);
  }
  return phases;
}

// For a trace without notes. A tensor from before the step lives throughout, unless its first use
// overwrites it, as with FSDP's unsharded weights. Any other lives from its first use to its last.
NotedMemory InferAllocations(const Plan& plan) {
  std::vector<MemoryBlock> blocks(plan.storages.size());
  std::vector<std::optional<bool>> is_first_read(blocks.size());
  MemoryTime now;
  for (const Step& step : plan.steps) {
    now = {std::max(now.node, step.node), now.order + 2};
    ForEachValue(step, [&](ValueIndex value) {
      MemoryBlock& block = blocks[plan.StorageOf(value)];
      if (block.maker == kNoNode) {
        block = {plan.storages[plan.StorageOf(value)].bytes, plan.values[value].tensor->storage,
                 step.node, now};
      }
      block.end = {now.node, now.order + 1};
    });
    for (std::size_t i = 0; i < step.accesses.size(); ++i) {
      if (step.inputs[i] == kNone || step.accesses[i] == Access::kNone) continue;
      std::optional<bool>& is_read = is_first_read[plan.StorageOf(step.inputs[i])];
      if (!is_read) is_read = step.accesses[i] != Access::kOverwrite;
    }
  }
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (plan.storages[i].is_input && is_first_read[i].value_or(true)) {
      blocks[i] = {blocks[i].bytes, blocks[i].storage};
    }
  }
  std::ranges::stable_sort(blocks, {}, &MemoryBlock::begin);
  return {.allocations = std::move(blocks)};
}

std::int64_t FindReservedBytes(std::span<const MemoryBlock> blocks, bool is_on_gpu) {
  constexpr std::int64_t kLargestBlock = std::int64_t{1} << 40;   // It keeps the sums in range.
  std::vector<std::tuple<MemoryTime, bool, std::size_t>> events;  // With true for an allocation.
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const MemoryBlock& block = blocks[i];
    if (block.is_on_gpu != is_on_gpu || block.bytes <= 0 || block.end <= block.begin) continue;
    events.emplace_back(block.begin, true, i);
    if (block.end != kNeverFreed) events.emplace_back(block.end, false, i);
  }
  std::ranges::sort(events);
  CachingAllocator gpu(std::numeric_limits<std::int64_t>::max());
  std::vector<std::int64_t> addresses(blocks.size());
  for (const auto& [time, allocates, i] : events) {
    if (allocates) {
      addresses[i] = gpu.Allocate({std::min(blocks[i].bytes, kLargestBlock)});
    } else {
      gpu.Free(addresses[i]);
    }
  }
  return gpu.statistics().reserved_bytes[0].peak;
}

// The recorder notes frees that it finds together in the order of their addresses. Sorting them
// changes no peak, and lets ranks that are alike share one Workload.
void SortFrees(std::span<MemoryEvent> events) {
  const auto is_free = [](const MemoryEvent& event) { return event.bytes < 0; };
  for (auto first = events.begin(); first != events.end();) {
    first = std::find_if(first, events.end(), is_free);
    const auto last = std::find_if_not(first, events.end(), is_free);
    std::sort(std::exchange(first, last), last);
  }
}

class MemoryAccountant {
 public:
  MemoryAccountant(const Plan& plan, const SourceFinder& source_of)
      : plan_(plan),
        program_(*plan.program),
        source_of_(source_of),
        phases_(FindPhases(program_)),
        noted_(program_.memory ? *program_.memory : InferAllocations(plan)),
        memory_{.is_noted = program_.memory.has_value(), .knows_owners = noted_.is_swept} {}

  JobMemory Run(std::span<const std::int64_t> gathered, MemoryCurve* curve) && {
    FindReaders();
    gathered_.insert(gathered.begin(), gathered.end());
    for (MemoryBlock& block : noted_.allocations) block.kind = block.kind.value_or(KindOf(block));
    FindPeak();
    if (curve != nullptr) *curve = FollowKinds();
    if (!memory_.knows_owners) return std::move(memory_);
    const std::vector<std::int64_t> leaked = FindLeaks(program_, noted_);
    Positions positions;
    for (std::size_t i = 0; i < leaked.size(); ++i) {
      if (leaked[i] > 0) AddHolder(noted_.allocations[i], leaked[i], positions, memory_.leaks);
    }
    FindKeeper(leaked);
    FindUpdates();
    return std::move(memory_);
  }

 private:
  using Positions =
      std::map<std::tuple<MemoryKind, std::string, std::int64_t, SourceLocation>, std::size_t>;

  void FindReaders() {
    for (NodeIndex index = 0; index < std::ssize(phases_); ++index) {
      const Node& node = program_.nodes[index];
      if (phases_[index] == Phase::kBackward) backward_nodes_.push_back(index);
      if (phases_[index] == Phase::kForward || phases_[index] == Phase::kUnshard) continue;
      ForEachTensor(node.inputs, [&](const RecordedTensor& tensor) {
        Phase& reader = readers_[tensor.storage];
        reader = std::max(reader, phases_[index]);
      });
    }
  }

  MemoryKind KindOf(const MemoryBlock& block) const {
    using enum MemoryKind;
    const auto read = readers_.find(block.storage);
    const Phase reader = read != readers_.end() ? read->second : Phase::kForward;
    if (gathered_.contains(block.storage)) return kGatheredShards;
    // DDP's buckets belong to no Python object.
    if (block.maker == kNoNode) return reader == Phase::kGradient ? kGradients : kOther;
    switch (phases_[block.maker]) {
      case Phase::kUnshard:
        return kGatheredShards;
      case Phase::kGradient:
        return kGradients;
      case Phase::kBackward:
        return reader > Phase::kBackward ? kGradients : kTemporaries;
      case Phase::kOptimizer:
        return block.end == kNeverFreed ? kOptimizerState : kTemporaries;
      case Phase::kForward:
        break;
    }
    const auto next_backward = std::ranges::lower_bound(backward_nodes_, block.begin.node);
    const bool is_activation = next_backward != backward_nodes_.end()
                                   ? block.end.node >= *next_backward
                                   : source_of_(block.maker).is_in_module();
    return is_activation ? kActivations : kTemporaries;
  }

  MemoryEvent::Follows WhatDecidesSize(const MemoryBlock& block) const {
    using enum MemoryEvent::Follows;
    if (block.kind == MemoryKind::kOther) {
      if (block.begin.node != kNoNode) return kBatch;
      return block.end == kNeverFreed ? kModel : kEarlierBatch;
    }
    const bool is_of_batch =
        block.kind == MemoryKind::kActivations ||
        (block.kind == MemoryKind::kTemporaries && phases_[block.maker] != Phase::kOptimizer);
    return is_of_batch ? kBatch : kModel;
  }

  bool IsSelected(MemoryTime time) const {
    return time.node == kNoNode || time.node >= std::ssize(plan_.classes) ||
           plan_.classes[time.node] != NodeClass::kNotSelected;
  }

  MemoryCurve FollowKinds() const {
    const bool is_on_gpu = memory_.is_noted && RanOnGpu(plan_);
    std::map<MemoryTime, BytesOfKinds> changes;
    for (const MemoryBlock& block : noted_.allocations) {
      if (block.is_on_gpu != is_on_gpu || block.end <= block.begin) continue;
      const auto kind = static_cast<std::size_t>(
          block.is_bystander ? MemoryKind::kOther : block.kind.value_or(MemoryKind::kOther));
      const auto add = [&](MemoryTime time, std::int64_t bytes) {
        // All that is older than the step makes one sample.
        std::int64_t& sum = changes[time.node == kNoNode ? MemoryTime() : time].at(kind);
        sum = SaturatingAdd(sum, bytes);
      };
      add(block.begin, block.bytes);
      if (block.end != kNeverFreed) add(block.end, -block.bytes);
    }
    MemoryCurve curve;
    BytesOfKinds live = {};
    for (const auto& [time, change] : changes) {
      std::ranges::transform(live, change, live.begin(), SaturatingAdd);
      if (IsSelected(time)) curve.push_back({time.node, live});
    }
    return curve;
  }

  void FindPeak() {
    std::vector<MemoryBlock>& blocks = noted_.allocations;
    const bool is_on_gpu = memory_.is_noted && RanOnGpu(plan_);
    std::vector<std::pair<MemoryTime, MemoryEvent>> events;
    for (const MemoryBlock& block : blocks) {
      if (block.is_on_gpu != is_on_gpu || block.is_bystander) continue;
      events.push_back({block.begin, {block.bytes, WhatDecidesSize(block)}});
      if (block.end != kNeverFreed) {
        events.push_back({block.end, {-block.bytes, WhatDecidesSize(block)}});
      }
    }
    std::ranges::stable_sort(events, {}, [](const auto& event) { return event.first; });
    MemoryTime peak;
    double bytes = 0;
    double most_bytes = 0;
    for (const auto& [time, event] : events) {
      bytes += static_cast<double>(event.bytes);
      if (bytes > most_bytes && IsSelected(time)) {
        std::tie(most_bytes, peak) = std::pair(bytes, time);
      }
      if (memory_.knows_owners) memory_.events.push_back(event);
    }
    SortFrees(memory_.events);
    memory_.reserved_bytes = FindReservedBytes(blocks, is_on_gpu);
    Positions positions;
    for (const MemoryBlock& block : blocks) {
      if (block.is_on_gpu != is_on_gpu || block.begin > peak || block.end <= peak) continue;
      if (block.begin == peak && block.maker != kNoNode) {
        memory_.peak_source = source_of_(block.maker);
      }
      if (block.is_bystander) {
        memory_.bystander_bytes = SaturatingAdd(memory_.bystander_bytes, block.bytes);
      } else {
        AddHolder(block, block.bytes, positions, memory_.holders);
      }
      std::size_t age = 0;
      if (block.maker != kNoNode) age = phases_[block.maker] == Phase::kForward ? 1 : 2;
      memory_.bytes_by_age.at(age) = SaturatingAdd(memory_.bytes_by_age.at(age), block.bytes);
    }
  }

  void AddHolder(const MemoryBlock& block, std::int64_t bytes, Positions& positions,
                 std::vector<MemoryHolder>& holders) const {
    MemoryHolder holder{.kind = block.kind.value_or(MemoryKind::kOther), .bytes_each = bytes};
    if (block.maker != kNoNode) {
      const NodeIndex maker = program_.OutermostOperator(block.maker);
      const Node& node = program_.nodes[maker];
      holder.maker = node.schema != nullptr ? ValidUtf8(std::string(node.name)) : "compiled code";
      holder.source = source_of_(maker);
    } else if (block.owner != nullptr) {
      holder.source = *block.owner;
    }
    const auto [position, is_new] =
        positions.try_emplace({holder.kind, holder.maker, bytes, holder.source}, holders.size());
    if (is_new) holders.push_back(std::move(holder));
    ++holders[position->second].tensors;
  }

  // Follows the largest leak forward, to the last line that makes or detaches a leaked tensor. A
  // leaked graph may go on into a running total instead.
  void FindKeeper(std::span<const std::int64_t> leaked) {
    if (memory_.leaks.empty()) return;
    std::unordered_set<std::int64_t> leaks;
    std::unordered_set<std::int64_t> totals;
    bool has_graph = false;
    for (std::size_t i = 0; i < leaked.size(); ++i) {
      const MemoryBlock& block = noted_.allocations[i];
      if (leaked[i] > 0) leaks.insert(block.storage);
      if (block.kind == MemoryKind::kOther && block.begin.node == kNoNode) {
        totals.insert(block.storage);
      }
      has_graph = has_graph || (leaked[i] > 0 && block.is_graph_only);
    }
    std::unordered_set<std::int64_t> followed = {
        noted_.allocations[std::ranges::max_element(leaked) - leaked.begin()].storage};
    for (NodeIndex index = 0; index < std::ssize(phases_); ++index) {
      const Node& node = program_.nodes[index];
      const auto takes = [&](const std::unordered_set<std::int64_t>& storages) {
        return AnyTensor(node.inputs, [&](const RecordedTensor& input) {
          return storages.contains(input.storage);
        });
      };
      if (phases_[index] != Phase::kForward || !takes(followed)) continue;
      ForEachTensor(node.outputs, [&](const RecordedTensor& result) {
        const bool is_new = followed.insert(result.storage).second;
        const bool is_total = has_graph && result.numel() == 1 && takes(totals);
        if (is_total || (leaks.contains(result.storage) && (is_new || IsDetach(node.name)))) {
          memory_.keeper = source_of_(index);
        }
      });
    }
  }

  // A parameter is updated if the step writes its storage, or replaces it.
  void FindUpdates() {
    std::unordered_set<std::int64_t> written;
    for (const StorageChange& change : program_.changed_storages) written.insert(change.storage);
    for (const Step& step : plan_.steps) {
      ForEachTouch(step, [&](ValueIndex value, bool writes) {
        if (writes) written.insert(plan_.values[value].tensor->storage);
      });
    }
    for (const NotedParameter& parameter : noted_.parameters) {
      const MemoryBlock& block = noted_.allocations[parameter.allocation];
      if (block.is_bystander) continue;
      if (written.contains(block.storage) || block.end != kNeverFreed) {
        memory_.updated_elements = SaturatingAdd(memory_.updated_elements, parameter.elements);
      } else {
        memory_.idle_parameters.push_back({parameter.name, parameter.elements});
      }
    }
  }

  const Plan& plan_;
  const Program& program_;
  const SourceFinder& source_of_;
  const std::vector<Phase> phases_;
  NotedMemory noted_;
  JobMemory memory_;
  std::vector<NodeIndex> backward_nodes_;
  std::unordered_map<std::int64_t, Phase> readers_;  // The latest phase that takes each storage.
  std::unordered_set<std::int64_t> gathered_;
};

}  // namespace

std::int64_t TotalBytes(std::span<const MemoryHolder> holders) {
  std::int64_t total = 0;
  for (const MemoryHolder& holder : holders) total = SaturatingAdd(total, holder.bytes());
  return total;
}

BytesOfKinds JobMemory::BytesByKind() const {
  BytesOfKinds bytes = {};
  bytes.at(static_cast<std::size_t>(MemoryKind::kOther)) = bystander_bytes;
  for (const MemoryHolder& holder : holders) {
    std::int64_t& own = bytes.at(static_cast<std::size_t>(holder.kind));
    own = SaturatingAdd(own, holder.bytes());
  }
  return bytes;
}

MemoryCurve KeepPeaks(const MemoryCurve& curve, std::size_t parts) {
  MemoryCurve peaks(std::min(curve.size(), parts));
  for (std::size_t index = 0; index < curve.size(); ++index) {
    MemorySample& peak = peaks[index * peaks.size() / curve.size()];
    if (Sum(curve[index].bytes) >= Sum(peak.bytes)) peak = curve[index];
  }
  return peaks;
}

std::int64_t JobMemory::idle_elements() const {
  std::int64_t elements = 0;
  for (const IdleParameter& parameter : idle_parameters) {
    elements = SaturatingAdd(elements, parameter.elements);
  }
  return elements;
}

std::vector<MemoryHolder> LargestHolders(std::span<const MemoryHolder> holders) {
  std::map<std::pair<MemoryKind, SourceLocation>, std::size_t> positions;
  std::vector<MemoryHolder> joined;
  for (const MemoryHolder& holder : holders) {
    SourceLocation any_layer = holder.source;
    any_layer.module = WithoutNumbers("." + any_layer.module).substr(1);
    const auto [position, is_new] = positions.try_emplace({holder.kind, any_layer}, joined.size());
    if (is_new) joined.push_back({.kind = holder.kind, .tensors = 1, .source = holder.source});
    MemoryHolder& sum = joined[position->second];
    sum.bytes_each = SaturatingAdd(sum.bytes_each, holder.bytes());
    if (sum.source != holder.source) sum.source = any_layer;
  }
  std::ranges::stable_sort(joined, std::greater(), &MemoryHolder::bytes_each);
  return joined;
}

JobMemory DescribeMemory(const Plan& plan, const SourceFinder& source_of,
                         std::span<const std::int64_t> gathered, MemoryCurve* curve) {
  return MemoryAccountant(plan, source_of).Run(gathered, curve);
}

}  // namespace et
