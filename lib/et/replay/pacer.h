#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "et/timing/pace.h"

namespace et {

// Holds each step of a pass back until the job's host would have got to it.
class Pacer {
 public:
  Pacer(const Plan& plan, const Pace& pace);

  void StartPass();
  // For each step in turn, and then for the end of the pass.
  void WaitFor(std::size_t step);

 private:
  double NowUs() const;

  const Plan& plan_;
  const Pace& pace_;
  double kernels_ = 0;   // Operators that set their own time.
  double fault_us_ = 0;  // On this machine.
  // For each kernel: the time of the job's page faults that the last pass did not have itself.
  double paging_us_ = 0;
  std::int64_t faults_at_start_ = 0;
  std::chrono::steady_clock::time_point start_;
  double due_us_ = 0;
};

}  // namespace et
