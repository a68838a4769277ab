#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "et/base/result.h"
#include "et/launch/identity.h"

namespace et {

struct DryRunRequest {
  int world_size = 1;
  std::vector<int> ranks;  // Rising. Empty for all.
  int most_processes = 256;
  bool allows_writes = false;
  bool allows_network = false;
  std::function<void(double)> on_progress;
  std::function<void(const std::string&)>
      on_refusal;  // Gets each address that a rank is kept from.
};

struct DryRunFolders {
  // Both must be absolute and free of links.
  DryRunFolders(const std::filesystem::path& temporary, std::filesystem::path traces)
      : log(temporary / "log"), scratch(temporary / "job"), output(std::move(traces)) {}

  std::filesystem::path log;      // Of the ranks' MessageLog.
  std::filesystem::path scratch;  // For what they write elsewhere.
  std::filesystem::path output;
};

// "0,8-11,16-64:16" as rising ranks of a job of `world_size`.
Result<std::vector<int>> ParseRanks(std::string_view list, int world_size);

struct RankFailed {
  int rank = 0;
  int status = 0;               // As a shell gives it.
  std::optional<int> left_out;  // A sender that it needed, and that was not among the ranks.
};

struct DryRunEnd {
  std::string output;      // Of the rank that failed, else of the first.
  std::vector<int> stuck;  // They ended early for want of a message that no rank sent.
  std::optional<RankFailed> failure;
};

// Runs `command` once for each rank, as many at a time as the cores and memory allow. A rank that
// waits for a message takes no core; if memory is short, it is ended and run again once the message
// is there. The first failure ends the run. Fails if the ranks cannot be isolated as requested.
// They may reach the abstract `socket`.
Result<DryRunEnd> RunRanksAlone(const DryRunRequest& request,
                                const std::vector<std::string>& command, Environment environment,
                                const DryRunFolders& folders, const std::string& socket);

}  // namespace et
