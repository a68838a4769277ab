#include "et/program/rank_program.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "et/program/backend_internals.h"
#include "et/program/tensor_wrappers.h"

namespace et {

RankProgram::RankProgram(Trace recorded, std::optional<std::filesystem::path> folder,
                         DeviceActivity activity, RankNotes noted, const CodeOptions& code)
    : notes(std::move(noted)),
      trace(AddUnseenCode(notes.WithTrueStorages(notes.WithExactNumbers(std::move(recorded))),
                          notes.get(), folder, code, graph_faults)),
      resources(std::move(folder)),
      tree(trace),
      comms(ReadCommLog(trace, tree, notes.get())),
      profiler_steps(FindSteps(trace, tree)),
      recorded_data(trace, tree, resources, &notes),
      switches(FindKernelSwitches(trace, notes.get())),
      streams(FindStreams(activity.launches.empty() ? notes.Activity(trace, comms)
                                                    : std::move(activity))),
      is_backend_internal{FindBackendInternals(trace, tree, comms), Source::kInferred},
      null_storage{FindNullStorage(trace, tree), Source::kInferred},
      storageless_wrappers{FindStoragelessWrappers(trace), Source::kInferred},
      hidden_work{FindHiddenWork(*this), Source::kInferred} {}

void RankProgram::Locate(Findings& findings) const {
  if (notes.get() == nullptr || findings.empty()) return;
  std::unordered_map<NodeId, NodeIndex> indices;
  for (NodeIndex index = 0; index < std::ssize(trace.nodes); ++index) {
    indices.emplace(trace.nodes[index].id, index);
  }
  findings.Locate([&](const Place& place) {
    const auto found = place.node ? indices.find(*place.node) : indices.end();
    return found != indices.end() ? notes.Locate(trace, tree, found->second) : nullptr;
  });
}

std::vector<NodeIndex> RankProgram::LabelsAround(NodeIndex node) const {
  std::vector<NodeIndex> labels;
  while ((node = tree.parent(node)) != kNoNode) {
    const Node& around = trace.nodes[node];
    if (around.schema == nullptr && !around.is_root() && !around.is_thread()) {
      labels.push_back(node);
    }
  }
  std::ranges::reverse(labels);
  return labels;
}

}  // namespace et
