#pragma once

#include <deque>
#include <vector>

#include "et/base/finding.h"
#include "et/comm/call_log.h"
#include "et/ops/data_need.h"
#include "et/program/call_tree.h"
#include "et/program/job_times.h"
#include "et/program/kernel_switches.h"
#include "et/program/memory_block.h"
#include "et/program/recorded_call.h"
#include "et/program/streams.h"
#include "et/program/work_evidence.h"
#include "et/trace/arena.h"
#include "et/trace/kineto.h"

namespace et {

// A ProfilerStep#N range: the nodes of all threads from `begin` up to, not including, `end`.
struct ProfilerStep {
  std::int64_t number = 0;
  NodeIndex begin = 0;
  NodeIndex end = 0;
  std::int64_t operators = 0;  // The number of operators in the range, including nested ones.
};

// The values or min/max that PyTorch saved of a node's integer inputs, by RecordedTensor::View().
using SavedInputs = std::map<std::tuple<std::int64_t, std::int64_t, const TensorLayout*>, DataNeed>;

// The contents of a storage changed outside any operator.
struct StorageChange {
  std::int64_t storage = 0;
  NodeIndex since = kNoNode;  // The last node that saw the old contents, if any did.
  NodeIndex node = kNoNode;   // It saw the new contents as it began, or with `is_at_end` ended.
  bool is_at_end = false;
};

// A call such as torch.cuda.synchronize(), which leaves no node.
struct Stall {
  std::string call;
  NodeIndex after = 0;  // The last node that had begun.
  const SourceLocation* place = nullptr;
};

// Storage number 0 of the notes gets this id, which is above all of the trace's storage ids.
inline constexpr std::int64_t kFirstNotedStorage = std::int64_t{1} << 32;

struct ReplicaFacts {
  ReplicaNotes notes;                                 // With the storage ids of the nodes.
  std::unordered_map<std::int64_t, NodeIndex> nodes;  // By each `op` that `notes` has.

  NodeIndex NodeOf(std::int64_t op) const {
    const auto found = nodes.find(op);
    return found != nodes.end() ? found->second : kNoNode;
  }
};

// What one rank of the job did, merged from all of its files. BuildProgram makes it, and all of
// the rank's plans share it unchanged.
struct Program {
  // What the notes and Kineto say about the node. Empty if there are neither.
  const NodeFacts& FactsOf(NodeIndex node) const;
  // The source location of the node, or of its nearest ancestor that has one. May be null.
  const SourceLocation* Locate(NodeIndex node) const;
  // Adds source locations to the findings about this rank's nodes.
  void Locate(Findings& findings) const;
  // The operator that the job called, if `node` is one of its inner calls; otherwise `node`.
  NodeIndex OutermostOperator(NodeIndex node) const;
  // The labels (nodes without a schema, such as record_function) around `node`, outermost first.
  std::vector<NodeIndex> LabelsAround(NodeIndex node) const;

  std::string file;  // The trace's name within the job's folder.
  std::string schema;
  Origin origin;
  bool is_whole = true;
  Findings findings;  // What is wrong with the files.

  // Sorted by start. Includes operators that the builder added for work outside the dispatcher.
  std::vector<Node> nodes;
  CallTree tree;
  std::vector<ProfilerStep> profiler_steps;
  std::map<NodeId, std::string> graph_faults;  // Why a compiled graph was not added.

  RecordedComms comms;
  // The collectives as the notes list them. Unlike the trace, the notes survive a killed rank.
  std::optional<CallLog> history;
  std::optional<CallLog> later_calls;  // The latest of those that followed the recorded step.
  Streams streams;
  KernelSwitches switches;
  std::unordered_map<NodeIndex, SavedInputs> saved_inputs;
  std::unordered_map<NodeIndex, InputNotes> noted_inputs;
  std::vector<NodeFacts> node_facts;
  std::vector<StorageChange> changed_storages;
  JobTimes times;

  std::vector<std::string> world_axes;  // See Notes.
  bool is_dry_run = false;
  DryRunFacts dry_run;
  // How often a dry run read tensor values that it does not have, by "file:line".
  std::map<std::string, std::int64_t> unknown_reads;
  std::optional<NotedMemory> memory;
  HostNotes host;
  std::vector<Stall> stalls;
  std::optional<ReplicaFacts> replicas;

  // The next four fields are inferred from the nodes.
  std::vector<bool> is_backend_internal;     // For each node.
  std::optional<std::int64_t> null_storage;  // The storage id of the null data pointer.
  std::unordered_set<const TensorLayout*> storageless_wrappers;
  std::map<NodeIndex, WorkEvidence> hidden_work;  // Messages omit their subject, the node's name.

  // These own the memory that `nodes` and `node_facts` point into.
  std::vector<std::shared_ptr<const TraceArena>> arenas;
  std::deque<SourceLocation> places;
};

// The evidence that `node` ran a kernel which left no node; null if there is none.
const WorkEvidence* HiddenKernelOf(const Program& program, NodeIndex node);

// Finds each node's source location in the notes, else in a Kineto trace's stacks. Failing both,
// the nearest label's name stands for the module. A backward node gets its forward node's location.
class SourceFinder {
 public:
  // `program` must outlive the finder.
  explicit SourceFinder(const Program& program);

  SourceLocation operator()(NodeIndex node) const;

 private:
  const Program& program_;
  std::vector<const SourceLocation*> located_;  // For each node, its location or null.
  std::vector<NodeIndex> labels_;               // For each node, the nearest label.
};

}  // namespace et
