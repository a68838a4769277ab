#pragma once

#include "et/base/finding.h"

namespace et {

// A sign that the job did work which its trace does not show, or which a replay did not do.
// Detectors only measure. JudgeWork decides what is a finding.
struct WorkEvidence {
  enum class Kind : std::uint8_t {
    // From the dataflow. The planner replaces a node that has kHiddenKernel by a stand-in.
    kHiddenKernel,
    kSuspectedKernel,
    kNoData,  // Operators ran on meta or fake tensors.
    // From the notes: CPU time in no operator.
    kGapInModel,  // In a module or an autograd function.
    kGapElsewhere,
    kShortGaps,  // Gaps so short that each could be Python overhead.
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
  double amount = 1;  // A fraction of the step's time or work; 1 if it cannot be measured.
  std::optional<SourceLocation> source;
};

// The smallest amounts that a detector can tell from noise.
namespace noise {
// Python reads smaller tensors to log them.
inline constexpr std::int64_t kBookkeepingElements = 1024;
inline constexpr double kPythonPauseUs = 1000;
inline constexpr double kTransformPauseUs = 5000;  // Four nested vmaps take over 1 ms to unwind.
inline constexpr double kShortGapsUs = 10'000;     // The sum of one function's short gaps.
inline constexpr double kCheckElements = 4096;  // Less work than this may be only argument checks.
// This much work takes as long as one call's overhead.
inline constexpr double kCallElements = 16384;
inline constexpr double kOperatorMs = 1;
inline constexpr double kSpeedFactor = 3;  // Normal variation between two runs of an operator.
}  // namespace noise

// A static check can only warn that a replay would miss the work. A replay that misses it is
// incomplete.
enum class JudgedAt : std::uint8_t { kStaticCheck, kReplay };

Findings JudgeWork(std::span<const WorkEvidence> evidence, JudgedAt when);

}  // namespace et
