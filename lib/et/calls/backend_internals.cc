#include "et/calls/read_calls.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

using Storages = std::unordered_set<std::int64_t>;

bool OnlyMovesData(const Node& node) {
  return OnlyViews(node) || OnlyAllocates(node) || InfoOf(node).is_plain_copy;
}

void InsertStorages(std::span<const Value> values, Storages& storages) {
  ForEachTensor(values, [&](const RecordedTensor& tensor) {
    if (HasData(tensor)) storages.insert(tensor.storage);
  });
}

bool TouchesAny(const Node& node, const Storages& storages) {
  return AnyTensor(node.inputs,
                   [&](const RecordedTensor& input) { return storages.contains(input.storage); });
}

bool TouchesOnly(const Node& node, const Storages& storages) {
  return !AnyTensor(node.inputs, [&](const RecordedTensor& input) {
    return HasData(input) && !input.shape().empty() && !storages.contains(input.storage);
  });
}

class InternalsFinder {
 public:
  InternalsFinder(NodeSpan nodes, const CallTree& tree)
      : nodes_(nodes), tree_(tree), is_internal_(nodes.size()) {}

  std::vector<bool> Find(const RecordedComms& log) && {
    for (const RecordedCall& call : log.calls) MarkInsideCall(call);
    if (tree_.has_gloo() && tree_.knows_exit_order()) FindCallbacks();
    MarkHelperThreads();
    if (tree_.has_gloo()) MarkCopiesAfterWaits(log);
    return std::move(is_internal_);
  }

 private:
  void MarkSubtree(NodeIndex node) {
    is_internal_[node] = true;
    for (const NodeIndex inner : tree_.descendants(node)) is_internal_[inner] = true;
  }

  // Marks the backend's operators under a collective. The job's own compute can be recorded there
  // too, so mark only operators that use just the call's buffers and the backend's temporaries.
  void MarkInsideCall(const RecordedCall& call) {
    const bool nesting_is_exact = !tree_.has_gloo() || tree_.knows_exit_order();
    if (!tree_.has_gloo() && tree_.children(call.outer).empty()) return;
    Storages own;
    InsertStorages(nodes_[call.outer].inputs, own);
    for (const NodeIndex inner : tree_.descendants(call.outer)) {
      const Node& node = nodes_[inner];
      if (node.schema == nullptr || IsC10dOperator(node)) continue;
      if (!is_internal_[inner]) {
        if (!TouchesOnly(node, own) || !(nesting_is_exact || OnlyMovesData(node))) continue;
        MarkSubtree(inner);
      }
      InsertStorages(node.outputs, own);
    }
    if (!tree_.has_gloo()) return;
    buffers_.insert(own.begin(), own.end());
    buffers_of_call_[call.outer] = std::move(own);
  }

  // Finds the operators in futures' callbacks, such as DDP comm hooks. They run on Gloo's worker
  // thread but are the job's own work. A callback either uses a call's buffers after Gloo's range
  // for the call has ended, or uses another thread's tensor that was passed to no call.
  void FindCallbacks() {
    std::unordered_map<std::int64_t, NodeIndex> latest_call;  // Storage to call node.
    std::unordered_map<NodeIndex, std::int32_t> ended_at;     // Call node to file position.
    std::unordered_map<std::int64_t, std::int32_t> owners;    // Storage to thread.
    std::map<std::int32_t, bool> is_in_callback;              // By thread.
    for (NodeIndex index = 0; index < std::ssize(nodes_); ++index) {
      const Node& node = nodes_[index];
      if (const auto call = buffers_of_call_.find(index); call != buffers_of_call_.end()) {
        for (const std::int64_t storage : call->second) latest_call[storage] = index;
      }
      const NodeIndex parent = tree_.parent(index);
      if (parent != kNoNode && nodes_[parent].schema != nullptr) continue;
      bool follows_its_call = false;
      bool serves_a_call = AnyTensor(node.inputs, &RecordedTensor::is_sparse);
      bool uses_the_jobs_tensor = false;
      ForEachTensor(node.inputs, [&](const RecordedTensor& input) {
        const auto call = latest_call.find(input.storage);
        if (call == latest_call.end()) {
          uses_the_jobs_tensor |=
              HasData(input) && !input.shape().empty() &&
              owners.try_emplace(input.storage, node.thread).first->second != node.thread;
          return;
        }
        if (IsBackendRange(node)) {
          ended_at[call->second] = std::max(ended_at[call->second], node.file_position);
        }
        const auto end = ended_at.find(call->second);
        (end != ended_at.end() && end->second < node.file_position ? follows_its_call
                                                                   : serves_a_call) = true;
      });
      ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
        if (!SharesInputStorage(node, output)) owners[output.storage] = node.thread;
      });
      // Later operators on the thread belong to the same callback, until Gloo's next work.
      bool& in_callback = is_in_callback[node.thread];
      in_callback = uses_the_jobs_tensor ||
                    (!serves_a_call && (follows_its_call || (in_callback && !OnlyMovesData(node))));
      if (in_callback) callbacks_.insert(index);
    }
  }

  // Marks the operators of Gloo's workers and intra-op thread pools. Unlike autograd's threads and
  // the user's, these threads have no labels, and work only on behalf of another thread's node.
  void MarkHelperThreads() {
    std::map<std::int32_t, std::vector<NodeIndex>> outermost;
    std::set<std::int32_t> independent;
    for (NodeIndex index = 0; index < std::ssize(nodes_); ++index) {
      const Node& node = nodes_[index];
      if (node.is_root() || node.is_thread() || IsBackendRange(node)) continue;
      if (independent.empty() || node.schema == nullptr || IsC10dOperator(node)) {
        independent.insert(node.thread);
      }
      const NodeIndex parent = tree_.parent(index);
      if (node.schema != nullptr && (parent == kNoNode || nodes_[parent].schema == nullptr)) {
        outermost[node.thread].push_back(index);
      }
    }
    std::vector<NodeIndex> hosts;
    for (const std::int32_t thread : independent) {
      hosts.insert(hosts.end(), outermost[thread].begin(), outermost[thread].end());
    }
    std::ranges::sort(hosts);
    const auto runs_inside_host = [&](NodeIndex node) {
      const auto after = std::ranges::lower_bound(hosts, node);
      return tree_.knows_exit_order() && after != hosts.begin() &&
             nodes_[after[-1]].file_position > nodes_[node].file_position;
    };
    const auto serves_gloo = [&](NodeIndex index) {
      const Node& node = nodes_[index];
      return tree_.has_gloo() &&
             (TouchesAny(node, buffers_) || AnyTensor(node.inputs, &RecordedTensor::is_sparse));
    };
    for (const auto& [thread, nodes] : outermost) {
      if (independent.contains(thread)) continue;
      const bool is_gloos = std::ranges::any_of(nodes, serves_gloo);
      if (!is_gloos && !std::ranges::all_of(nodes, runs_inside_host)) continue;
      for (const NodeIndex node : nodes) {
        if (!is_gloos || !callbacks_.contains(node)) MarkSubtree(node);
      }
    }
  }

  // Marks the copy that ends a reduce-scatter. Gloo reduces into a private buffer and copies the
  // result out during wait(), on the caller's thread and with no Gloo node around the copy.
  void MarkCopiesAfterWaits(const RecordedComms& log) {
    std::vector<bool> is_in_call(nodes_.size());
    for (const RecordedCall& call : log.calls) {
      if (!Reduces(call.collective.kind) || IsInPlace(call.collective.kind)) continue;
      for (const NodeIndex child : tree_.children(call.outer)) {
        is_in_call[child] = is_internal_[child];
      }
    }
    Storages private_copies;
    for (NodeIndex index = 0; index < std::ssize(nodes_); ++index) {
      const Node& node = nodes_[index];
      if (is_in_call[index] && !OnlyViews(node)) InsertStorages(node.outputs, private_copies);
      if (is_internal_[index] || node.schema == nullptr || private_copies.empty()) continue;
      if (OnlyMovesData(node) && TouchesAny(node, private_copies)) {
        MarkSubtree(index);
        continue;
      }
      ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
        private_copies.erase(output.storage);  // Another tensor has reused the address.
      });
    }
  }

  NodeSpan nodes_;
  const CallTree& tree_;
  std::vector<bool> is_internal_;
  std::unordered_map<NodeIndex, Storages> buffers_of_call_;
  std::unordered_set<NodeIndex> callbacks_;
  Storages buffers_;  // The storages of all calls, and the backend's temporaries.
};

}  // namespace

std::vector<bool> FindBackendInternals(NodeSpan nodes, const CallTree& tree,
                                       const RecordedComms& log) {
  return InternalsFinder(nodes, tree).Find(log);
}

}  // namespace et
