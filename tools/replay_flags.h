#ifndef ET_TOOLS_REPLAY_FLAGS_H_
#define ET_TOOLS_REPLAY_FLAGS_H_

#include <chrono>
#include <filesystem>
#include <optional>

#include "et/replay/rank_replay.h"

namespace et {

struct ReplayFlags {
  ReplayRequest request;
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  std::optional<int> shrunk_ranks;
  bool ignores_launcher = false;
  bool probes = false;
  std::optional<std::filesystem::path> results_file;
};

// Empty if the program should go on; otherwise the status to exit with.
std::optional<int> ParseReplayFlags(int argc, char** argv, ReplayFlags& flags);

}  // namespace et

#endif  // ET_TOOLS_REPLAY_FLAGS_H_
