#include "et/base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <future>
#include <vector>

namespace et {

int UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

CoreTimes CoreTimes::Now() {
  CoreTimes times;
  std::ifstream("/proc/thread-self/schedstat") >> times.running_ns >> times.waiting_ns;
  return times;
}

double CoreTimes::WaitingShareSince(const CoreTimes& start) const {
  const auto waiting =
      static_cast<double>(std::max<std::int64_t>(waiting_ns - start.waiting_ns, 0));
  const auto running =
      static_cast<double>(std::max<std::int64_t>(running_ns - start.running_ns, 1));
  return waiting / (waiting + running);
}

void ParallelFor(std::size_t count, const std::function<void(std::size_t)>& body) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t index = next++; index < count; index = next++) body(index);
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < std::min<std::size_t>(count, UsableCores()); ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace et
