#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "et/conformance/expected_failures.h"
#include "et/driver/request.h"
#include "et/launch/identity.h"

namespace et {

// The two programs differ in their defaults and in what they print.
enum class Front : std::uint8_t { kEtReplay, kCommReplay };

// What to print and write once the ranks have finished.
struct ReplayOutputs {
  std::optional<std::filesystem::path> json;
  std::optional<std::filesystem::path> folder;    // --output-path
  std::vector<std::pair<int, int>> output_ranks;  // Both ends are included.
  std::optional<std::filesystem::path> config_to_update;
  std::vector<std::string> typed_skips;  // Not those of a config, which serves many jobs.
  std::vector<ExpectedFailure> expected_failures;
  int calls_in_batch = 0;
  bool debugs = false;
};

// A command line of et_replay or comm_replay, which take PARAM's flags.
struct ReplayCommand {
  Front front = Front::kEtReplay;
  ReplayRequest request;
  ReplayOutputs report;
  Environment overrides;             // Of the launcher's variables.
  std::vector<std::string> notices;  // About flags that have no effect.
  bool ignores_launcher = false;
  bool is_dry_run = false;
  std::optional<std::filesystem::path> machine_file;  // To write, in place of a replay.
  // These two enter the request only with other flags.
  int gpu = -1;
  ProfileOptions profile;
};

// With PARAM's defaults for that program.
ReplayCommand DefaultCommand(Front front);

// The last value of each flag that was given, by its long name.
using GivenFlags = std::map<std::string, std::string>;

// Completes a command whose plain values are set, with what the flags mean to PARAM together.
Status InterpretFlags(const GivenFlags& given, ReplayCommand& command);

// What PARAM does differently under a launcher, or without one.
void FitToLauncher(const std::optional<Identity>& identity, ReplayCommand& command);

}  // namespace et
