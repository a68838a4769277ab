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
