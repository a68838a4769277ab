#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "et/base/source_location.h"

namespace et {

// What follows from the times of a Kineto trace's events alone.

using Interval = std::pair<double, double>;

// The time that at least one of them covers.
double CoveredTime(std::vector<Interval> intervals);

// A call of a Python function or a module, as the profiler names it: "model.py(12): forward".
struct PythonFrame {
  std::string name;
  double start_us = 0;
  double end_us = 0;
};

// For each of the rising `times`, the innermost function of the job's own and the innermost module
// among one thread's `frames`.
std::vector<SourceLocation> LocateInFrames(std::vector<PythonFrame> frames,
                                           std::span<const double> times);

}  // namespace et
