#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "et/base/result.h"
#include "et/isolation/isolation.h"
#include "et/launch/child.h"
#include "et/launch/identity.h"

namespace et {

struct DryRunRequest {
  int world_size = 1;
  std::vector<int> ranks;  // The ranks to run, in ascending order. Empty for all.
  int most_processes = 256;
  bool allows_writes = false;
  bool allows_network = false;
  std::function<void(double)> on_progress;
  std::function<void(const std::string&)> on_refusal;  // Called once for each blocked address.
};

struct DryRunFolders {
  // Both paths must be absolute and free of symbolic links.
  DryRunFolders(const std::filesystem::path& temporary, std::filesystem::path traces)
      : log(temporary / "log"), scratch(temporary / "job"), output(std::move(traces)) {}

  std::filesystem::path log;      // Holds the ranks' MessageLog.
  std::filesystem::path scratch;  // Receives the ranks' writes outside `log` and `output`.
  std::filesystem::path output;
};

// Parses a list such as "0,8-11,16-64:16" into ascending ranks below `world_size`.
Result<std::vector<int>> ParseRanks(std::string_view list, int world_size);

struct RankFailed {
  int rank = 0;
  int status = 0;               // The exit status, as a shell reports it.
  std::optional<int> left_out;  // A rank that was not run, but whose message this rank needed.
};

struct DryRunEnd {
  std::string output;      // What the failed rank printed; if none failed, what the first one did.
  std::vector<int> stuck;  // Ranks that exited early because a message was never sent.
  std::optional<RankFailed> failure;
};

// Runs `command` once for each rank, as many at a time as the cores and memory allow. A rank that
// waits for a message frees its core; if memory is short, the rank exits and is rerun once the
// message arrives. The first rank to fail ends the run. Returns an error if the ranks cannot be
// isolated as requested. The ranks may reach the abstract Unix socket named `socket`.
Result<DryRunEnd> RunRanksAlone(const DryRunRequest& request,
                                const std::vector<std::string>& command, Environment environment,
                                const DryRunFolders& folders, const std::string& socket);

// Prepares the scratch folder, and runs a trial process to check that isolation works here.
Status PrepareAndTry(const Isolation& isolation);

// Starts `command` under a tracer. The returned child is the tracer; it exits with the same status.
Result<std::unique_ptr<Child>> StartIsolated(const std::vector<std::string>& command,
                                             const Environment& environment,
                                             const Isolation& isolation);

}  // namespace et
