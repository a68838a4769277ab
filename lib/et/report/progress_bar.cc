#include "et/report/progress_bar.h"

#include <algorithm>
#include <cstdint>
#include <indicators/progress_bar.hpp>
#include <memory>

namespace et {
namespace {

using Clock = std::chrono::steady_clock;

class Bar {
 public:
  Bar(std::ostream& terminal, const std::string& label, std::chrono::milliseconds delay)
      : terminal_(terminal),
        bar_(indicators::option::Stream(terminal), indicators::option::PrefixText(label + " "),
             indicators::option::BarWidth(30), indicators::option::ShowPercentage(true),
             indicators::option::ShowElapsedTime(true)),
        next_drawing_(Clock::now() + delay) {}
  Bar(const Bar&) = delete;
  Bar& operator=(const Bar&) = delete;
  ~Bar() {
    if (is_drawn_) terminal_ << "\r\x1b[K" << std::flush;
  }

  void Update(double share) {
    if (Clock::now() < next_drawing_) return;
    next_drawing_ = Clock::now() + std::chrono::milliseconds(200);
    is_drawn_ = true;
    // At 100 the bar would end its line, and could no longer be erased.
    bar_.set_progress(static_cast<std::size_t>(std::clamp(share * 100, 0.0, 99.0)));
  }

 private:
  std::ostream& terminal_;
  indicators::ProgressBar bar_;
  Clock::time_point next_drawing_;
  bool is_drawn_ = false;
};

}  // namespace

ProgressCallback MakeProgressBar(std::ostream& terminal, const std::string& label,
                                 std::chrono::milliseconds delay) {
  return
      [bar = std::make_shared<Bar>(terminal, label, delay)](double share) { bar->Update(share); };
}

}  // namespace et
