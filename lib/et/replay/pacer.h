#ifndef ET_REPLAY_PACER_H_
#define ET_REPLAY_PACER_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <thread>

#include "et/driver/pace.h"

namespace et {

// Holds each step of one pass back until the job's host would have got to it.
class Pacer {
 public:
  explicit Pacer(const Pace& pace) : beats_(pace.beats) {}

  // For each step in turn, and then for the end of the pass.
  void WaitFor(std::size_t step) {
    // A sleep may overrun by this, and the job's host was mostly busy too.
    constexpr double kSpunUs = 2000;
    constexpr double kDayUs = 86'400e6;
    double now_us = NowUs();
    // Lateness is made up for only among tiny operators, so slow kernels and calls show in full.
    if (step > 0 && beats_[step - 1].sets_own_time) due_us_ = now_us;
    due_us_ += beats_[step].host_us;
    if (due_us_ - now_us > kSpunUs) {
      std::this_thread::sleep_for(Microseconds(std::min(due_us_ - now_us - kSpunUs, kDayUs)));
    }
    while (now_us < due_us_) now_us = NowUs();
  }

 private:
  using Microseconds = std::chrono::duration<double, std::micro>;

  double NowUs() const { return Microseconds(std::chrono::steady_clock::now() - start_).count(); }

  const std::vector<Pace::Beat>& beats_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double due_us_ = 0;
};

}  // namespace et

#endif  // ET_REPLAY_PACER_H_
