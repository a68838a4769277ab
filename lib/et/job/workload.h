#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "et/base/numbers.h"
#include "et/job/work_table.h"
#include "et/ops/kernel.h"
#include "et/plan/plan.h"
#include "et/program/program.h"
#include "et/trace/kineto.h"

namespace et {

struct ScheduledStep {
  Step::Kind kind = Step::Kind::kOperator;
  bool waits_for_device = false;
  int subject = 0;      // An index into Schedule::operators, or into the rank's collectives.
  int module = 0;       // An index into Schedule::modules.
  float new_bytes = 0;  // How much this step raises the peak memory so far.

  bool operator==(const ScheduledStep&) const = default;
};

// A rank's plan as kernels and collectives, for estimating its time on any machine. It omits views.
struct Schedule {
  std::vector<ScheduledStep> steps;
  std::vector<std::pair<std::string, std::vector<Kernel>>> operators;  // Name and kernels.
  std::vector<std::string> modules;  // Paths with numbers replaced by a star: "layers.*.mlp".

  bool operator==(const Schedule&) const = default;
};

Schedule MakeSchedule(const Plan& plan, const SourceFinder& source_of);

// The kind of parallelism that a collective serves, guessed from its kind, sizes and context.
enum class Purpose : std::uint8_t {
  kOther,
  kTensor,
  kAllToAll,
  kTransfer,
  kShardedData,
  kReplicatedData
};

// The bytes that are alive at the plan's memory peak, by where they were allocated.
struct MemoryHolders {
  std::int64_t older = 0;     // Allocated before the step: weights, optimizer state, inputs.
  std::int64_t forward = 0;   // Made in the step, outside the backward pass and the optimizer.
  std::int64_t backward = 0;  // Made in the backward pass or the optimizer.
  std::string largest_maker;  // The operator whose outputs hold the most of these bytes.

  std::int64_t total() const { return SaturatingAdd(older, SaturatingAdd(forward, backward)); }
};

// The work of one rank, for the gate, the time estimate and reports. It is machine-independent.
struct Workload {
  Counts flops;  // By compute dtype.
  bool has_backward = false;
  bool has_optimizer = false;
  std::vector<Purpose> purposes;  // For each collective.
  Counts stood_in;                // Calls that a replay cannot run, by name.
  Counts operators;               // Calls by ShapeSignature.
  WorkTable table;
  Schedule schedule;

  bool operator==(const Workload&) const = default;
};

Workload DescribeWork(const Plan& plan);
MemoryHolders FindMemoryHolders(const Plan& plan);

}  // namespace et
