#include "et/replay/pacer.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <thread>

namespace et {
namespace {

using PacerMicroseconds = std::chrono::duration<double, std::micro>;

std::int64_t ThreadPageFaults() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

// Measures the time of one page fault. Takes the minimum of a few tries, since the first touch of a
// page can be slow in a virtual machine.
double MeasureFaultUs() {
  constexpr std::size_t kBytes = 8U << 20U;
  constexpr std::size_t kSmallestPage = 4096;
  double least_us = 0;
  for (int tries = 0; tries < 5; ++tries) {
    void* const memory =
        mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) break;
    madvise(memory, kBytes, MADV_NOHUGEPAGE);
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t at = 0; at < kBytes; at += kSmallestPage) {
      static_cast<volatile char*>(memory)[at] = 1;
    }
    munmap(memory, kBytes);  // Timed too: a job that faults a page in each step also unmaps it.
    const double us = PacerMicroseconds(std::chrono::steady_clock::now() - start).count() *
                      kSmallestPage / kBytes;
    least_us = tries == 0 ? us : std::min(least_us, us);
  }
  return least_us;
}

bool IsKernel(const Plan& plan, const Pace& pace, std::size_t step) {
  return pace.beats[step].sets_own_time && plan.steps[step].kind == Step::Kind::kOperator;
}

}  // namespace

Pacer::Pacer(const Plan& plan, const Pace& pace)
    : plan_(plan), pace_(pace), fault_us_(pace.page_faults > 0 ? MeasureFaultUs() : 0) {
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    kernels_ += IsKernel(plan, pace, step) ? 1 : 0;
  }
}

double Pacer::NowUs() const {
  return PacerMicroseconds(std::chrono::steady_clock::now() - start_).count();
}

void Pacer::StartPass() {
  faults_at_start_ = ThreadPageFaults();
  start_ = std::chrono::steady_clock::now();
  due_us_ = 0;
}

void Pacer::WaitFor(std::size_t step) {
  constexpr double kSpunUs = 2000;  // A sleep may overrun by this much, so the end of a wait spins.
  constexpr double kDayUs = 86'400e6;
  double now_us = NowUs();
  // After a wait, or an operator whose time is not mostly dispatch, restart the schedule from now.
  // Otherwise the replay would catch up afterwards, and hide slow kernels and collectives.
  if (step > 0 && pace_.beats[step - 1].sets_own_time) {
    due_us_ = now_us + (IsKernel(plan_, pace_, step - 1) ? paging_us_ : 0);
  }
  due_us_ += pace_.beats[step].host_us;
  if (due_us_ - now_us > kSpunUs) {
    std::this_thread::sleep_for(PacerMicroseconds(std::min(due_us_ - now_us - kSpunUs, kDayUs)));
  }
  while (now_us < due_us_) now_us = NowUs();
  if (step == plan_.steps.size() && kernels_ > 0) {
    const auto own_faults = static_cast<double>(ThreadPageFaults() - faults_at_start_);
    paging_us_ = std::max(pace_.page_faults - own_faults, 0.0) * fault_us_ / kernels_;
  }
}

}  // namespace et
