#ifndef ET_TRACE_KINETO_H_
#define ET_TRACE_KINETO_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "et/base/byte_source.h"
#include "et/base/limits.h"
#include "et/base/result.h"
#include "et/base/source_location.h"
#include "et/trace/host_times.h"
#include "et/trace/trace.h"

namespace et {

// What the job did directly inside the ranges of one name, and not in a range within them.
struct OwnWork {
  std::int64_t kernels = 0;
  double kernels_us = 0;
  std::string first_kernel;
  std::vector<double> longest_gaps_us;  // Of each range: the longest stretch with no inner range.
  double total_us = 0;
};

// A kernel or a copy. Launches, events and waits share one rising sequence of ids.
struct DeviceWork {
  std::int64_t launch = 0;
  std::int64_t stream = 0;
  double begin_us = 0;
  double end_us = 0;
  bool is_nccl = false;
};

// `stream` waited for an event that was recorded on `awaited_stream`.
struct StreamWait {
  static constexpr std::int64_t kAll = -2;  // A wait of the host holds back all streams.

  std::int64_t id = 0;
  std::int64_t stream = 0;
  std::int64_t record = 0;
  std::int64_t awaited_stream = 0;
};

struct DeviceActivity {
  std::vector<DeviceWork> work;
  std::vector<StreamWait> waits;  // The profiler writes them only with enable_cuda_sync_events.
  bool has_all_waits = false;     // Even if there is none.
  std::unordered_map<NodeId, std::vector<std::int64_t>> launches;  // Within each node, in order.
};

// What the Kineto trace that was recorded with an execution trace says of its nodes.
struct KinetoTimes {
  // In microseconds: that of the kernels that the node launched, in a job that launched any.
  std::unordered_map<NodeId, double> work_us;
  std::unordered_map<NodeId, HostTimes> host;
  std::vector<HostTimes> backend_times;                    // Of Gloo's calls.
  std::unordered_map<std::string, double> first_range_us;  // By name, on the host.
  bool has_kernels = false;
  std::int64_t pid = 0;    // Of the process whose ranges those are; 0 if it is not given.
  double recorded_us = 0;  // From the first node that it has too, to the end of the last.
  // Within that time and outside operators, by name; "" is for what lies outside all ranges.
  std::map<std::string, OwnWork> own_work;
  // While a collective ran, and while compute ran beside one.
  double communication_us = 0;
  double hidden_communication_us = 0;
  // If it has Python's stacks: the job's own function around each node, by its first line.
  std::unordered_map<NodeId, SourceLocation> sources;
};

Result<DeviceActivity> ReadDeviceActivity(ByteSource& kineto, const Trace& trace,
                                          const Limits& limits = {});

// Whether ranges of this name are operators, which account for all that happens inside them.
using IsOperator = std::function<bool(std::string_view)>;

// The result has `own_work` with `is_operator`, and `sources` without.
Result<KinetoTimes> ReadKinetoTimes(ByteSource& kineto, const Trace& trace,
                                    const Limits& limits = {}, const IsOperator& is_operator = {});

}  // namespace et

#endif  // ET_TRACE_KINETO_H_
