#pragma once

#include "et/base/finding.h"

namespace et {

// A sign that the job did work which its trace does not show, or which a replay did not do.
// Detectors only measure. JudgeWork decides what is a finding.
struct WorkEvidence {
  enum class Kind : std::uint8_t {
    // From the dataflow between tensors. A node with kHiddenKernel is replayed by a stand-in.
    kHiddenKernel,
    kKernelInModule,  // A kernel in a module's own code, outside any function that could stand in.
    kSuspectedKernel,
    kNoData,  // Operators ran on meta or fake tensors.
    // From the notes or a Kineto trace.
    kGap,  // Time in no operator.
    kKernelsOutsideOperators,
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
// Tensors with fewer elements than this are often read by Python only for logging.
inline constexpr std::int64_t kBookkeepingElements = 1024;
inline constexpr double kPythonPauseUs = 1000;
inline constexpr double kShortGapsUs = 10'000;  // The sum of one function's short gaps.
inline constexpr double kCheckElements = 4096;  // Less work than this may be only argument checks.
// Processing this many elements takes about as long as the overhead of one operator call.
inline constexpr double kCallElements = 16384;
inline constexpr double kOperatorMs = 1;
inline constexpr double kSpeedFactor = 3;  // Normal variation between two runs of an operator.
}  // namespace noise

// Who calls JudgeWork. A static check can only warn that a replay would miss some work, while a
// replay that does miss the work is reported as incomplete.
enum class JudgedAt : std::uint8_t { kStaticCheck, kReplay };

Findings JudgeWork(std::span<const WorkEvidence> evidence, JudgedAt when);

}  // namespace et
