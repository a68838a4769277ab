#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"

namespace et {

// PARAM's replay config.
struct ReplayConfig {
  std::vector<std::string> skipped;  // Operator names.
  std::vector<std::string> modules;  // Python modules to import.
};

inline constexpr std::string_view kEmptyReplayConfig =
    R"({"skip nodes": {}, "import modules": []})";

Result<ReplayConfig> ParseReplayConfig(std::string_view text);

// Returns the config `text`, which must be valid, with each stood-in operator added to "skip
// nodes".
std::string WithStandInsSkipped(std::string_view text, const Findings& findings);

}  // namespace et
