#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"
#include "et/conformance/decide.h"
#include "et/driver/request.h"
#include "et/launch/identity.h"

// The spellings of flags in all versions of PARAM, and which of those flags have no effect here.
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

// Returns `arguments` with each long flag spelled as in `known`. A flag that has no effect is
// dropped, and adds a line to `notices`. Fails for an unknown or unsupported flag. With
// `takes_prefixes`, a unique prefix of a flag is accepted, as in PARAM's et_replay.
Result<std::vector<std::string>> RespellFlags(std::span<const std::string> arguments,
                                              std::span<const std::string> known,
                                              bool takes_prefixes,
                                              std::vector<std::string>& notices);

// "3", "0,2", "0:3" or "all", as ranges with both ends included.
std::optional<std::vector<std::pair<int, int>>> ParseRankRanges(std::string_view text);

// The two programs differ in their defaults and in what they print.
enum class Front : std::uint8_t { kEtReplay, kCommReplay };

// What to print and write once the ranks have finished.
struct ReplayOutputs {
  std::optional<std::filesystem::path> json;
  std::optional<std::filesystem::path> folder;    // --output-path
  std::vector<std::pair<int, int>> output_ranks;  // Ranges, with both ends included.
  std::optional<std::filesystem::path> config_to_update;
  std::vector<std::string> typed_skips;  // From --skip only, not from --replay-config.
  std::vector<ExpectedFailure> expected_failures;
  int calls_in_batch = 0;
  bool debugs = false;
};

// A command line of et_replay or comm_replay, which take PARAM's flags.
struct ReplayCommand {
  Front front = Front::kEtReplay;
  ReplayRequest request;
  ReplayOutputs report;
  Environment overrides;             // Replace the launcher's environment variables.
  std::vector<std::string> notices;  // About flags that have no effect.
  bool ignores_launcher = false;
  bool is_dry_run = false;
  std::optional<std::filesystem::path> machine_file;  // --write-machine; no trace is replayed.
  // InterpretFlags copies these two into `request` if the other flags call for it.
  int gpu = -1;
  ProfileOptions profile;
};

// A command with PARAM's defaults for `front`.
ReplayCommand DefaultCommand(Front front);

// The last value of each flag that was given, by its long name.
using GivenFlags = std::map<std::string, std::string>;

// Applies the flags whose meaning depends on other flags, as PARAM does. The parser must already
// have stored the simple values in `command`.
Status InterpretFlags(const GivenFlags& given, ReplayCommand& command);

// Applies PARAM's behaviour that depends on a launcher. `identity` is empty if there is none.
void FitToLauncher(const std::optional<Identity>& identity, ReplayCommand& command);

}  // namespace et
