#ifndef ET_PROGRAM_PROFILER_STEPS_H_
#define ET_PROGRAM_PROFILER_STEPS_H_

#include <cstdint>
#include <vector>

#include "et/trace/trace.h"

namespace et {

class CallTree;

// A ProfilerStep#N range: the nodes of all threads from `begin` up to, not including, `end`.
struct ProfilerStep {
  std::int64_t number = 0;
  NodeIndex begin = 0;
  NodeIndex end = 0;
  std::int64_t operators = 0;  // At any depth.
};

std::vector<ProfilerStep> FindSteps(const Trace& trace, const CallTree& tree);

}  // namespace et

#endif  // ET_PROGRAM_PROFILER_STEPS_H_
