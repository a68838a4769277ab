#ifndef ET_TOOLS_REPLAY_FLAGS_H_
#define ET_TOOLS_REPLAY_FLAGS_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "et/replay/request.h"

namespace et {

// The two programs differ in their defaults and in what they print.
enum class Front : std::uint8_t { kEtReplay, kCommReplay };

// What to print and write once the ranks have finished.
struct ReportFlags {
  std::optional<std::filesystem::path> json;
  std::optional<std::filesystem::path> folder;    // --output-path
  std::vector<std::pair<int, int>> output_ranks;  // Both ends are included.
  std::optional<std::filesystem::path> config_to_update;
  std::vector<std::string> typed_skips;  // Not those of a config, which serves many jobs.
  int calls_in_batch = 0;
  bool debugs = false;
  bool checks_results = false;
};

struct ReplayFlags {
  Front front = Front::kEtReplay;
  ReplayRequest request;
  ReportFlags report;
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  std::optional<int> local_ranks;
  Environment overrides;             // Of the launcher's variables.
  std::vector<std::string> notices;  // About flags that have no effect.
  bool ignores_launcher = false;
  bool is_dry_run = false;
  bool probes = false;
  std::optional<std::filesystem::path> results_folder;
};

// Empty if the program should go on; otherwise the status to exit with.
std::optional<int> ParseReplayFlags(std::vector<std::string> arguments, ReplayFlags& flags);

}  // namespace et

#endif  // ET_TOOLS_REPLAY_FLAGS_H_
