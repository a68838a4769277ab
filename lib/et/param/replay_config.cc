#include "et/param/replay_config.h"

#include <algorithm>

#include "et/base/json.h"
#include "et/report/json_values.h"

namespace et {
namespace {

constexpr const char* kSkipped = "skip nodes";
constexpr const char* kModules = "import modules";

}  // namespace

Result<ReplayConfig> ParseReplayConfig(std::string_view text) {
  const Result<Json> parsed = ParseJson<Json>(text);
  if (!parsed.ok()) return parsed.error();
  const Json& json = *parsed;
  if (!json.contains(kSkipped) || !json[kSkipped].is_object()) {
    return UsageError(
        R"(it needs "skip nodes", an object that gives each operator's name a reason)");
  }
  const Json modules = json.value(kModules, Json::array());
  if (!modules.is_array() ||
      !std::ranges::all_of(modules, [](const Json& name) { return name.is_string(); })) {
    return UsageError(R"("import modules" must be a list of names)");
  }
  ReplayConfig config{.modules = modules.get<std::vector<std::string>>()};
  for (const auto& entry : json[kSkipped].items()) config.skipped.push_back(entry.key());
  return config;
}

std::string WithStandInsSkipped(std::string_view text, const Findings& findings) {
  Json json = Json::parse(text);
  for (const Finding& finding : findings) {
    if (finding.rule == Rule::kStoodIn) json[kSkipped].emplace(finding.subject, finding.message);
  }
  return json.dump(4, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace et
