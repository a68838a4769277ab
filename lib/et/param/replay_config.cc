#include "et/param/replay_config.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "et/base/json.h"

namespace et {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr const char* kSkipped = "skip nodes";
constexpr const char* kModules = "import modules";

}  // namespace

Result<ReplayConfig> ParseReplayConfig(std::string_view text) {
  const Result<OrderedJson> parsed = ParseJson<OrderedJson>(text);
  if (!parsed.ok()) return parsed.error();
  const OrderedJson& json = *parsed;
  if (!json.contains(kSkipped) || !json[kSkipped].is_object()) {
    return UsageError(
        R"(it needs "skip nodes", an object that gives each operator's name a reason)");
  }
  const OrderedJson modules = json.value(kModules, OrderedJson::array());
  if (!modules.is_array() ||
      !std::ranges::all_of(modules, [](const OrderedJson& name) { return name.is_string(); })) {
    return UsageError(R"("import modules" must be a list of names)");
  }
  ReplayConfig config{.modules = modules.get<std::vector<std::string>>()};
  for (const auto& entry : json[kSkipped].items()) config.skipped.push_back(entry.key());
  return config;
}

std::string WithStandInsSkipped(std::string_view text, const Findings& findings) {
  OrderedJson json = OrderedJson::parse(text);
  for (const Finding& finding : findings) {
    if (finding.rule == Rule::kStoodIn) {
      json[kSkipped].emplace(finding.subject, finding.message);
    }
  }
  return json.dump(4, ' ', false, OrderedJson::error_handler_t::replace) + "\n";
}

}  // namespace et
