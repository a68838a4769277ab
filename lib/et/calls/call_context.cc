#include "et/calls/read_calls.h"

#include <algorithm>
#include <ranges>

#include "et/ops/labels.h"
#include "et/ops/op_traits.h"

namespace et {

// Gloo's range for a call begins after the call does, and reaches the trace only once it ends. So a
// call that no Gloo range follows was still in flight.
void FindCallStates(const Program& program, RecordedComms& log) {
  const NodeSpan nodes = program.nodes;
  const CallTree& tree = program.tree;
  if (!tree.has_gloo() && std::ranges::none_of(log.groups, &DeclaredGroup::uses_gloo)) return;
  NodeIndex last_range = kNoNode;
  for (NodeIndex index = 0; index < std::ssize(nodes); ++index) {
    if (IsGlooRange(nodes[index])) last_range = index;
  }
  for (RecordedCall& call : log.calls) {
    Collective& collective = call.collective;
    if (collective.is_from_nccl || collective.kind == CollectiveKind::kMonitoredBarrier) continue;
    collective.state = call.outer < last_range ? CallState::kEnded : CallState::kInFlight;
  }
  if (log.calls.empty() || !program.is_whole) return;
  RecordedCall& last = log.calls.back();
  if (last.collective.state != CallState::kInFlight || !last.blocks.value) return;
  const auto went_on = [&](NodeIndex index) {
    return nodes[index].thread == nodes[last.outer].thread && !tree.IsWithin(index, last.outer);
  };
  // If the rank ran anything after a blocking call, the call ended and only its range was lost.
  const bool has_ended = std::ranges::any_of(
      std::views::iota(last.outer, static_cast<NodeIndex>(nodes.size())), went_on);
  last.collective.state = has_ended ? CallState::kEnded : CallState::kBlocked;
}

// A call counts as data parallelism if it is in an FSDP range, in a gradient hook, or between the
// backward pass and the next layer that runs.
std::vector<Parallelism> ParallelismOfCalls(NodeSpan nodes, const CallTree& tree,
                                            const RecordedComms& log) {
  enum class Within : std::uint8_t { kNothing, kModel, kDataParallelism };
  std::vector<Within> within(nodes.size(), Within::kNothing);
  for (const NodeIndex index : tree.top_down()) {
    const Node& node = nodes[index];
    if (tree.parent(index) != kNoNode) within[index] = within[tree.parent(index)];
    if (node.schema != nullptr) continue;
    if (IsFsdpRange(node) || IsAccumulateGrad(node)) {
      within[index] = Within::kDataParallelism;
    } else if (IsBackwardRange(node) || MayBeCustomFunction(node)) {
      within[index] = Within::kModel;
    }
  }
  bool follows_backward = false;
  NodeIndex next = 0;
  std::vector<Parallelism> guesses;
  for (const RecordedCall& call : log.calls) {
    for (; next < call.outer; ++next) {
      const Node& node = nodes[next];
      if (IsAccumulateGrad(node)) follows_backward = true;
      if (follows_backward && node.schema != nullptr && IsLayer(node.name)) {
        follows_backward = false;
      }
    }
    const Within place = within[call.outer];
    const CollectiveKind kind = call.collective.kind;
    if (IsTransfer(kind) || place == Within::kModel ||
        (place == Within::kNothing && !follows_backward)) {
      guesses.push_back(Parallelism::kUnknown);
    } else {
      guesses.push_back(IsInPlace(kind) ? Parallelism::kReplicatedData : Parallelism::kShardedData);
    }
  }
  return guesses;
}

void GuessParallelism(NodeSpan nodes, const CallTree& tree, RecordedComms& log) {
  if (std::ranges::all_of(log.calls,
                          [](const RecordedCall& call) { return call.collective.is_from_nccl; })) {
    return;
  }
  const std::vector<Parallelism> guesses = ParallelismOfCalls(nodes, tree, log);
  for (std::size_t i = 0; i < guesses.size(); ++i) log.calls[i].collective.parallelism = guesses[i];
}

}  // namespace et
