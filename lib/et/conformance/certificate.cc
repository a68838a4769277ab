#include "et/conformance/certificate.h"

#include <algorithm>

namespace et {
namespace {

template <typename Enum>
std::string_view Pick(Enum value, std::initializer_list<std::string_view> names) {
  return std::data(names)[static_cast<std::size_t>(value)];
}

}  // namespace

std::string_view ToString(Level level) { return Pick(level, {"static", "probe", "replay"}); }

std::string_view ToString(Verdict verdict) {
  return Pick(verdict, {"certified", "known_failures", "incomplete", "regressed", "nonconformant"});
}

std::string_view ToString(CheckOutcome outcome) {
  return Pick(outcome,
              {"passed", "failed", "known_failure", "incomplete", "nothing_to_check", "not_run"});
}

Verdict WorstVerdict(const std::vector<Certificate>& certificates) {
  Verdict worst = Verdict::kCertified;
  for (const Certificate& certificate : certificates) {
    worst = std::max(worst, certificate.verdict);
  }
  return worst;
}

}  // namespace et
