#pragma once

#include "et/base/finding.h"

namespace et {

// A sign that the job did work which its trace does not show, or which a replay did not do.
// Detectors only measure. JudgeWork decides what is a finding.
struct WorkEvidence {
  enum class Kind : std::uint8_t {
    // From the dataflow. The planner stands in a node that has the first.
    kHiddenKernel,
    kSuspectedKernel,
    kNoData,  // Operators ran on meta or fake tensors.
    // From the notes: CPU time in no operator.
    kGapInModel,  // In a module or an autograd function.
    kGapElsewhere,
    kShortGaps,  // Each of them could be Python's own.
    // From a Kineto trace.
    kKernelsOutsideOperators,
    kGapInFunction,
    // From a replay: an operator did less than in the job.
    kFewerInnerCalls,
    kLessTime,
  };

  Kind kind = Kind::kSuspectedKernel;
  std::optional<NodeId> node;
  std::string subject;  // The operator or label.
  std::string message;
  double amount = 1;  // As a share of the step's time or work, where it can be measured.
  std::optional<SourceLocation> source;
};

// The smallest amounts that a detector can tell from noise.
namespace noise {
inline constexpr std::int64_t kBookkeepingElements =
    1024;  // Python takes such tensors to log them.
inline constexpr double kPythonPauseUs = 1000;
inline constexpr double kTransformPauseUs = 5000;  // Four nested vmaps take over 1 ms to unwind.
inline constexpr double kShortGapsUs = 10'000;     // All of one function's together.
inline constexpr double kCheckElements = 4096;     // Inner calls below this differ only in checks.
inline constexpr double kCallElements = 16384;     // This much work takes as long as one call.
inline constexpr double kOperatorMs = 1;
inline constexpr double kSpeedFactor = 3;  // Between two runs of one operator.
}  // namespace noise

// A static check can only warn that a replay would lack the work. A replay is incomplete for it.
enum class JudgedAt : std::uint8_t { kStaticCheck, kReplay };

Findings JudgeWork(std::span<const WorkEvidence> evidence, JudgedAt when);

}  // namespace et
