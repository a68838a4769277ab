#ifndef ET_TRACE_KINETO_H_
#define ET_TRACE_KINETO_H_

#include <string>
#include <unordered_map>
#include "et/base/byte_source.h"
#include "et/base/limits.h"
#include "et/base/result.h"
#include "et/trace/trace.h"

namespace et {

// What the Kineto trace that was recorded with an execution trace says of its nodes.
struct KinetoTimes {
  // In microseconds: that of the kernels that the node launched, in a job that launched any.
  std::unordered_map<NodeId, double> work_us;
  std::unordered_map<std::string, double> first_range_us;  // By name, on the host.
};

Result<KinetoTimes> ReadKinetoTimes(ByteSource& kineto, const Trace& trace,
                                    const Limits& limits = {});

}  // namespace et

#endif  // ET_TRACE_KINETO_H_
