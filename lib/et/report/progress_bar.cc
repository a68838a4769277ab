#include "et/report/progress_bar.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace et {
namespace {

using Clock = std::chrono::steady_clock;

class Bar {
 public:
  Bar(std::ostream& terminal, std::string label, std::chrono::milliseconds delay)
      : terminal_(terminal), label_(std::move(label)), next_drawing_(start_ + delay) {}
  Bar(const Bar&) = delete;
  Bar& operator=(const Bar&) = delete;
  ~Bar() {
    if (is_drawn_) terminal_ << "\r\x1b[K" << std::flush;
  }

  void Update(double share) {
    if (Clock::now() < next_drawing_) return;
    next_drawing_ = Clock::now() + std::chrono::milliseconds(200);
    is_drawn_ = true;
    share = std::clamp(share, 0.0, 1.0);
    terminal_ << fmt::format("\r{} [{:30}] {:3.0f}% {:.0f} s", label_,
                             std::string(static_cast<std::size_t>(share * 30), '='), share * 100,
                             std::chrono::duration<double>(Clock::now() - start_).count())
              << std::flush;
  }

 private:
  std::ostream& terminal_;
  std::string label_;
  Clock::time_point start_ = Clock::now();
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
