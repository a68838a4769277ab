#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/comm/call_log.h"
#include "et/ops/data_need.h"
#include "et/ops/op_traits.h"
#include "et/plan/account.h"
#include "et/plan/catalog.h"
#include "et/plan/classify.h"
#include "et/plan/cost.h"
#include "et/plan/options.h"
#include "et/program/program.h"

namespace et {

using StepIndex = std::int32_t;
using ValueIndex = std::int32_t;
using StorageIndex = std::int32_t;
using ValueList = SmallVector<ValueIndex>;
inline constexpr std::int32_t kNone = -1;

// One allocation of the recorded job. A recorded storage id names many of these in turn.
struct PlannedStorage {
  const RecordedTensor* first_tensor = nullptr;  // Gives the dtype and the device.
  std::int64_t bytes = 0;
  bool is_input = false;    // No step makes it, so its data is generated.
  bool is_written = false;  // A step changes it, so each pass starts by generating it again.
  bool is_viewed = false;   // A value is supplied as a view of it.
  DataNeed need;            // For generated data.
  std::int64_t fan_in = 1;  // How many of its elements a product sums at most; scales the data.
};

// One tensor of the recorded job.
struct PlannedValue {
  const RecordedTensor* tensor = nullptr;
  StorageIndex storage = kNone;
  bool is_flat = false;            // All of its storage as one dimension, whatever was recorded.
  bool is_wrapped_number = false;  // A Python number, which takes no part in type promotion.
};

struct Step {
  enum class Kind : std::uint8_t { kOperator, kStandIn, kCollective, kWait };

  Kind kind = Kind::kOperator;
  NodeIndex node = kNoNode;  // For a wait that the trace does not record, that of its collective.
  int call = kNone;          // Into Plan::comms.collectives.
  // For an operator these follow TensorsOf(node.inputs) and TensorsOf(node.outputs), with kNone
  // for undefined tensors. For a collective and its wait they are its buffers.
  ValueList inputs;
  ValueList outputs;
  SmallVector<Access> accesses;  // For each input.
  std::vector<InputNeed> needs;  // Those that are required.

  ValueList supplies;  // Made before the step, as no earlier step returns them.
  ValueList releases;  // Dropped after the step, their last.
  SmallVector<StorageIndex> storage_releases;
  SmallVector<StorageIndex> reclaims;  // The job's allocator gave out their addresses again here.
  std::int64_t scratch_bytes = 0;      // Allocated and freed within the step.
  bool fills_output = false;           // It only allocates, yet its result is read.
  Source wait_source = Source::kInferred;
};

// What a step has to do with streams. A collective is launched and waited for on its stream, and
// runs on the backend's.
struct StreamStep {
  int stream = 0;
  std::vector<StepIndex> waits;  // Steps of other streams, whose work must end first.
  bool is_awaited = false;       // An event follows it.
  ValueList holds;               // They were last used on another stream, and live until here.
};

struct StreamPlan {
  int count = 1;
  std::vector<StreamStep> steps;  // Parallel to the plan's; empty for one stream.
  std::vector<StepIndex> joins;   // Stream 0 waits for these at the end.
};

// A node takes the very tensor that another returned, but with another dtype or a larger extent.
struct Contradiction {
  NodeIndex consumer = kNoNode;
  const RecordedTensor* taken = nullptr;
  const RecordedTensor* returned = nullptr;
};

// The first operator to touch a call's buffer while the plan had no wait for that call.
struct EarlyUse {
  NodeIndex call = kNoNode;
  NodeIndex user = kNoNode;
  const RecordedTensor* tensor = nullptr;
  bool writes = false;
};

// What one rank runs, in order. Immutable: a replay keeps its state in a frame.
struct Plan {
  std::shared_ptr<const Program> program;
  PlanOptions options;
  std::optional<std::int64_t> profiler_step;  // The one selected, if it is not all.

  std::vector<NodeClass> classes;  // For each node.
  std::vector<Role> roles;
  std::map<NodeIndex, std::string> reasons;  // Why each node is stood in.

  std::vector<Step> steps;
  std::vector<PlannedValue> values;
  std::vector<PlannedStorage> storages;
  std::vector<Contradiction> contradictions;
  std::vector<EarlyUse> early_uses;
  UnpackedLog comms;  // The selected calls, in every mode. The planner does not know the rank.
  Cost cost;
  std::vector<std::int64_t> live_bytes;  // Of tensors, during each step.
  StreamPlan streams;

  NodeSpan nodes() const { return program->nodes; }
  // How many of the job's training steps it holds.
  double StepCount() const {
    const std::size_t marked = program->profiler_steps.size();
    return profiler_step || marked == 0 ? 1 : static_cast<double>(marked);
  }
  const Node& NodeOf(const Step& step) const { return nodes()[step.node]; }
  StorageIndex StorageOf(ValueIndex value) const { return values[value].storage; }
};

// Fails only if `options` selects what the trace lacks. Sizes in a damaged trace give a plan
// that must not be run; the rules tell.
Result<Plan> BuildPlan(std::shared_ptr<const Program> program, const PlanOptions& options,
                       OperatorCatalog& catalog);

// `classes` are the plan's, or what became of them in a run.
Account CountClasses(const Plan& plan, std::span<const NodeClass> classes);
inline Account CountClasses(const Plan& plan) { return CountClasses(plan, plan.classes); }

}  // namespace et
