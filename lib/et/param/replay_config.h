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
  std::vector<std::string> modules;  // Python's.
};

inline constexpr std::string_view kEmptyReplayConfig =
    R"({"skip nodes": {}, "import modules": []})";

Result<ReplayConfig> ParseReplayConfig(std::string_view text);

// `text`, which must parse, with the operators that were stood in added to those to skip. All else
// in it stays.
std::string WithStandInsSkipped(std::string_view text, const Findings& findings);

}  // namespace et
