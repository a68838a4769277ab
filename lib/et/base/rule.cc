#include "et/base/rule.h"

#include <algorithm>
#include <array>

namespace et {
namespace {

using enum Severity;

constexpr auto kCatalogue = std::to_array<RuleInfo>({
#define ET_RULE(name, ...) {Rule::name, __VA_ARGS__},
#define ET_HINT(name, id, ...) {Rule::name, id, kWarning, __VA_ARGS__, true},
#define ET_NOTICE(name, id, ...) {Rule::name, id, kWarning, __VA_ARGS__, true, true},
#include "et/base/rules.inc"
#undef ET_RULE
#undef ET_HINT
#undef ET_NOTICE
});

}  // namespace

std::string_view ToString(Severity severity) {
  if (severity == kError) return "error";
  return severity == kWarning ? "warning" : "incomplete";
}

std::span<const RuleInfo> RuleCatalogue() { return kCatalogue; }

const RuleInfo& Describe(Rule rule) { return kCatalogue.at(static_cast<std::size_t>(rule)); }

std::optional<Rule> FindRule(std::string_view id) {
  const auto* found = std::ranges::find(kCatalogue, id, &RuleInfo::id);
  if (found == kCatalogue.end()) return std::nullopt;
  return found->rule;
}

}  // namespace et
