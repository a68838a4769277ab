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

// Interprets the flags of every version of PARAM, the replayer whose command line we accept.
namespace et {

// The contents of PARAM's --replay-config file.
struct ReplayConfig {
  std::vector<std::string> skipped;  // Operator names.
  std::vector<std::string> modules;  // Python modules to import.
};

inline constexpr std::string_view kEmptyReplayConfig =
    R"({"skip nodes": {}, "import modules": []})";

Result<ReplayConfig> ParseReplayConfig(std::string_view text);

// Adds each operator that could not run to "skip nodes" in `text`, which must be a valid config.
std::string WithStandInsSkipped(std::string_view text, const Findings& findings);

// Rewrites each long flag to its spelling in `known`. Drops a flag that has no effect here, and
// adds a line about it to `notices`. Fails on an unknown or unsupported flag. With
// `takes_prefixes`, accepts a unique prefix of a flag, as PARAM's et_replay does.
Result<std::vector<std::string>> RespellFlags(std::span<const std::string> arguments,
                                              std::span<const std::string> known,
                                              bool takes_prefixes,
                                              std::vector<std::string>& notices);

// Parses "3", "0,2", "0:3" or "all" into inclusive ranges. Returns nullopt for invalid text.
std::optional<std::vector<std::pair<int, int>>> ParseRankRanges(std::string_view text);

// Which program is running. The two differ in their defaults and in what they print.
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
  Environment overrides;             // These replace the launcher's environment variables.
  std::vector<std::string> notices;  // Messages about flags that have no effect.
  bool ignores_launcher = false;
  bool is_dry_run = false;
  std::optional<std::filesystem::path> machine_file;  // --write-machine; no trace is replayed.
  // InterpretFlags copies `gpu` and `profile` into `request` if the flags enable them.
  int gpu = -1;
  ProfileOptions profile;
};

ReplayCommand DefaultCommand(Front front);

// The last value of each flag that was given, by its long name.
using GivenFlags = std::map<std::string, std::string>;

// Applies the flags whose meaning depends on other flags, as PARAM does. The parser must already
// have stored the simple values in `command`.
Status InterpretFlags(const GivenFlags& given, ReplayCommand& command);

// Adapts `command` to a launcher such as torchrun, as PARAM does. With none, `identity` is empty.
void FitToLauncher(const std::optional<Identity>& identity, ReplayCommand& command);

}  // namespace et
