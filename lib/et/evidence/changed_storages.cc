#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "et/evidence/hidden_work.h"
#include "et/ops/added_ops.h"
#include "et/ops/labels.h"

namespace et {
namespace {

// Decides what each of Program::changed_storages shows.
class ChangeReader {
 public:
  ChangeReader(const Program& program, const StorageFlow& flow, HiddenWork& found)
      : program_(program), found_(found), writers_before_{0} {
    for (const StorageChange& change : program.changed_storages) uses_[change.storage];
    for (const StorageFlow::Event& event : flow.events) {
      for (const StorageFlow::Use& use : flow.UsesOf(event)) {
        const auto uses = uses_.find(use.tensor->storage);
        if (uses != uses_.end()) uses->second.push_back({&event, &use});
      }
    }
    for (const StorageFlow::Scope& scope : flow.scopes) scopes_.insert(scope.node);
    for (NodeIndex node = 0; node < std::ssize(program.nodes); ++node) {
      writers_before_.push_back(writers_before_.back() + (IsKnownWriter(node) ? 1 : 0));
    }
  }

  void Read(const StorageChange& change) {
    const NodeIndex last = change.is_at_end ? LastInside(change.node) : change.node - 1;
    NodeIndex first = std::min(std::max(change.since, 0), last + 1);
    // The recorder samples a compiled graph's tensors again as it ends.
    if (change.since != kNoNode && IsGraphCall(program_.nodes[change.since]) &&
        LastInside(change.since) <= last) {
      first = LastInside(change.since) + 1;
    }
    const auto has_own_writes = [&](NodeIndex node) {
      const Node& op = program_.nodes[node];
      // The recorder knows only ATen's operators as PyTorch's own, and not quantized:: and others.
      const bool is_pytorchs = !IsLabel(op) && IsBuiltIn(op) && !IsAten(op.name);
      return IsKnownWriter(node) || is_pytorchs || IsDataLoaderRange(op) || IsFsdpRange(op) ||
             program_.is_backend_internal[node];
    };
    // After a wait, `since` is only the last node that had begun, which may be the backend's.
    const bool follows_wait = change.since != kNoNode && program_.is_backend_internal[change.since];
    if (writers_before_[last + 1] > writers_before_[first] ||
        Around(change.node, has_own_writes) != kNoNode ||
        (!follows_wait && Around(change.since, has_own_writes) != kNoNode)) {
      return;
    }
    const RecordedTensor* tensor = nullptr;
    NodeIndex writer = kNoNode;  // The last node that wrote or allocated it before the change.
    const Use* next = nullptr;   // The first use of the contents after the change.
    for (const Use& each : uses_.at(change.storage)) {
      tensor = each.use->tensor;
      if (each.event->node <= last) {
        if (each.use->access > Access::kRead) writer = each.event->node;
      } else if (each.use->access != Access::kNone) {
        next = &each;
        break;
      }
    }
    // Memory that nothing has filled, or that FSDP has freed and allocated again, holds leftovers.
    const bool is_unfilled = writer != kNoNode && OnlyAllocates(program_.nodes[writer]);
    if (is_unfilled || (next != nullptr && next->use->access == Access::kOverwrite)) return;
    const std::string what = tensor != nullptr ? ToText(*tensor) : "a tensor";
    const NodeIndex scope =
        Around(change.is_at_end ? change.node : program_.tree.parent(change.node),
               [&](NodeIndex node) { return scopes_.contains(node); });
    if (scope != kNoNode && change.since >= scope) {
      found_.Add(scope, true, fmt::format("changes {} outside any operator", what));
    } else if (next != nullptr && next->event->kind == StorageFlow::Event::Kind::kOperator) {
      found_.AddAtReader(next->event->node, IsInModel(program_, writer),
                         fmt::format("reads {}, which changed outside any operator", what));
    }
  }

 private:
  struct Use {
    const StorageFlow::Event* event;
    const StorageFlow::Use* use;
  };

  // Whether the node writes memory unseen, and is replayed whole or reported elsewhere.
  bool IsKnownWriter(NodeIndex index) const {
    const Node& node = program_.nodes[index];
    const auto sign = found_.find(index);
    return node.is_added() || (node.standing == Standing::kSuperseded && !IsResultsLabel(node)) ||
           IsUnseenCode(node) || IsCompilation(node) || IsCudaGraphLaunch(node) ||
           (sign != found_.end() && sign->second.kind == WorkEvidence::Kind::kHiddenKernel);
  }

  NodeIndex LastInside(NodeIndex node) const {
    const auto inner = program_.tree.descendants(node);
    return inner.empty() ? node : std::max(node, inner.back());
  }

  // The node itself or its innermost ancestor for which `holds` is true.
  template <typename Predicate>
  NodeIndex Around(NodeIndex node, const Predicate& holds) const {
    // The limit keeps a damaged trace with a very deep tree from taking quadratic time.
    constexpr int kMostLevels = 256;
    for (int level = 0; node != kNoNode && level < kMostLevels; ++level) {
      if (holds(node)) return node;
      node = program_.tree.parent(node);
    }
    return kNoNode;
  }

  const Program& program_;
  HiddenWork& found_;
  std::unordered_map<std::int64_t, std::vector<Use>> uses_;  // By storage, in order.
  std::unordered_set<NodeIndex> scopes_;
  std::vector<int> writers_before_;  // For each node, how many earlier ones are known writers.
};

}  // namespace

bool IsInModel(const Program& program, NodeIndex node) {
  if (node != kNoNode && HoldsGraph(program.nodes[node])) return true;
  const SourceLocation* const place = node != kNoNode ? program.Locate(node) : nullptr;
  return place != nullptr && place->is_in_module();
}

void FindChangedStorages(const Program& program, const StorageFlow& flow, HiddenWork& found) {
  if (program.changed_storages.empty()) return;
  ChangeReader reader(program, flow, found);
  for (const StorageChange& change : program.changed_storages) reader.Read(change);
}

}  // namespace et
