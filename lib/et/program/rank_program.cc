#include "et/program/rank_program.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "et/program/backend_internals.h"
#include "et/program/tensor_wrappers.h"

namespace et {

RankProgram::RankProgram(Trace recorded, std::optional<std::filesystem::path> folder,
                         DeviceActivity activity)
    : trace(std::move(recorded)),
      resources(std::move(folder)),
      tree(trace),
      comms(ReadCommLog(trace, tree)),
      profiler_steps(FindSteps(trace, tree)),
      recorded_data(trace, tree, resources),
      switches(FindKernelSwitches(trace)),
      streams(FindStreams(std::move(activity))),
      is_backend_internal{FindBackendInternals(trace, tree, comms), Source::kInferred},
      null_storage{FindNullStorage(trace, tree), Source::kInferred},
      storageless_wrappers{FindStoragelessWrappers(trace), Source::kInferred},
      hidden_work{FindHiddenWork(*this), Source::kInferred} {}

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
