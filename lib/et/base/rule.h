#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace et {

// In rising order of weight.
enum class Severity : std::uint8_t {
  kWarning,     // Worth knowing; the trace can still be certified.
  kIncomplete,  // Nothing is known to be wrong, but something could not be checked.
  kError,
};

std::string_view ToString(Severity severity);

// Everything a finding can be about.
enum class Rule : std::uint8_t {
#define ET_RULE(name, ...) name,
#define ET_HINT(name, ...) name,
#include "et/base/rules.inc"
#undef ET_RULE
#undef ET_HINT
};

struct RuleInfo {
  Rule rule;
  std::string_view id;
  Severity severity;
  std::string_view requirement;  // What holds when the rule is met.
  std::string_view remedy;       // What to try when it is not.
  bool is_hint = false;  // A warning that healthy jobs get too, and that --strict leaves alone.
};

// Every rule, in the order of the enum.
std::span<const RuleInfo> RuleCatalogue();

const RuleInfo& Describe(Rule rule);
std::optional<Rule> FindRule(std::string_view id);

}  // namespace et
