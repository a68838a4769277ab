#ifndef ET_PROGRAM_RANK_PROGRAM_H_
#define ET_PROGRAM_RANK_PROGRAM_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "et/program/call_tree.h"
#include "et/program/comm_log.h"
#include "et/program/hidden_work.h"
#include "et/program/kernel_switches.h"
#include "et/program/profiler_steps.h"
#include "et/program/rank_notes.h"
#include "et/program/recorded_data.h"
#include "et/program/source.h"
#include "et/program/streams.h"
#include "et/program/unseen_code.h"
#include "et/trace/trace.h"

namespace et {

// What one rank of the job did, whatever is replayed of it and wherever. It is built once, and
// every plan of the rank shares it. A fact without a source of its own is recorded.
struct RankProgram {
  // `folder` holds the data that the observer saved beside the trace.
  explicit RankProgram(Trace recorded, std::optional<std::filesystem::path> folder = std::nullopt,
                       DeviceActivity activity = {}, RankNotes noted = {},
                       const CodeOptions& code = {});
  RankProgram(const RankProgram&) = delete;
  RankProgram& operator=(const RankProgram&) = delete;

  // The labels around `node`, the outermost first.
  std::vector<NodeIndex> LabelsAround(NodeIndex node) const;

  // Gives findings about this rank's nodes their source.
  void Locate(Findings& findings) const;

  RankNotes notes;  // Not const only because it holds parts of the trace.
  std::map<NodeId, std::string> graph_faults;  // Why a compiled graph is not in the trace.
  const Trace trace;                           // With the nodes that AddUnseenCode adds.
  const std::optional<std::filesystem::path> resources;
  const CallTree tree;
  const CommLog comms;
  const std::vector<ProfilerStep> profiler_steps;
  const RecordedData recorded_data;
  const KernelSwitches switches;
  const Streams streams;
  const Fact<std::vector<bool>> is_backend_internal;  // For each node.
  const Fact<std::optional<std::int64_t>> null_storage;
  const Fact<std::unordered_set<const TensorLayout*>> storageless_wrappers;
  const Fact<HiddenWork> hidden_work;  // Last, as it reads all the others.
};

}  // namespace et

#endif  // ET_PROGRAM_RANK_PROGRAM_H_
