#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "et/base/source_location.h"

namespace et {

// Computations on the time ranges of a Kineto trace's events.

using Interval = std::pair<double, double>;

// The total length of the union of `intervals`.
double CoveredTime(std::vector<Interval> intervals);

// A call of a Python function or an nn.Module. `name` is the profiler's: "model.py(12): forward".
struct PythonFrame {
  std::string name;
  double start_us = 0;
  double end_us = 0;
};

// For each of the sorted `times`, finds the innermost function of the job's own code and the
// innermost nn.Module. `frames` must all be from one thread.
std::vector<SourceLocation> LocateInFrames(std::vector<PythonFrame> frames,
                                           std::span<const double> times);

}  // namespace et
