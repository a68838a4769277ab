#include "et/testing/golden.h"

#include <algorithm>
#include <cstdlib>
#include <ostream>
#include <string_view>
#include <utility>

#include "et/base/files.h"
#include "et/base/text.h"

namespace et {
namespace {

bool UpdatesGoldens() {
  const char* const value = std::getenv("ET_UPDATE_GOLDEN");  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && std::string_view(value) == "1";
}

void ShowFirstDifference(std::string_view golden, std::string_view actual, std::ostream& out) {
  const std::string_view common(golden.begin(), std::ranges::mismatch(golden, actual).in1);
  const std::size_t line_start = common.rfind('\n') + 1;
  out << "which differs at line " << std::ranges::count(common, '\n') + 1
      << "\n  golden: " << FirstLine(golden.substr(line_start))
      << "\n  actual: " << FirstLine(actual.substr(line_start));
}

class GoldenMatcher : public ::testing::MatcherInterface<const std::string&> {
 public:
  explicit GoldenMatcher(std::filesystem::path file) : file_(std::move(file)) {}

  bool MatchAndExplain(const std::string& actual,
                       ::testing::MatchResultListener* listener) const override {
    if (UpdatesGoldens()) {
      const Status written = WriteAtomically(file_, actual);
      if (!written.ok()) *listener << written.error();
      return written.ok();
    }
    const Result<std::string> golden = ReadFile(file_);
    if (golden.ok() && *golden == actual) return true;
    if (!listener->IsInterested()) return false;
    if (golden.ok()) {
      ShowFirstDifference(*golden, actual, *listener->stream());
    } else {
      *listener << golden.error();
    }
    *listener << "\nIf the new text is right, run again with ET_UPDATE_GOLDEN=1.";
    return false;
  }

  void DescribeTo(std::ostream* out) const override { *out << "equals the text of " << file_; }

 private:
  std::filesystem::path file_;
};

}  // namespace

::testing::Matcher<const std::string&> MatchesGolden(std::filesystem::path file) {
  return ::testing::MakeMatcher(new GoldenMatcher(std::move(file)));
}

}  // namespace et
