#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "et/timing/pace.h"

namespace et {

// Delays each step of a pass until the time at which the job's host would have reached it.
class Pacer {
 public:
  Pacer(const Plan& plan, const Pace& pace);

  void StartPass();
  // Blocks until `step` is due. Call it for each step, then with the step count to end the pass.
  void WaitFor(std::size_t step);

 private:
  double NowUs() const;

  const Plan& plan_;
  const Pace& pace_;
  double kernels_ = 0;   // The number of operators whose time is not mostly dispatch.
  double fault_us_ = 0;  // The time of one page fault on this machine.
  // The delay after each of those operators, for the job's page faults that the last pass lacked.
  double paging_us_ = 0;
  std::int64_t faults_at_start_ = 0;
  std::chrono::steady_clock::time_point start_;
  double due_us_ = 0;
};

}  // namespace et
