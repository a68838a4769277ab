#ifndef ET_CONFORMANCE_CHECKS_H_
#define ET_CONFORMANCE_CHECKS_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "et/conformance/session.h"

namespace et {

struct CheckReport {
  Findings findings;
  std::string detail;
  std::optional<CheckOutcome> outcome;  // Set if the findings do not tell: it had nothing to go on.
  std::vector<std::string> complaints;  // Those that are no findings.
  Assumptions assumptions;
};

struct Check {
  std::string_view name;
  Level level;  // Static checks belong to every level, the others to their own.
  CheckReport (*run)(Session& session);
  bool (*is_asked_for)(const ConformanceOptions& options) = nullptr;  // Null if it always is.
  bool is_of_other_replayer = false;
};

std::span<const Check> AllChecks();

}  // namespace et

#endif  // ET_CONFORMANCE_CHECKS_H_
