#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/isolation/isolation.h"
#include "et/launch/child.h"

namespace et {

// Prepares the scratch folder, and runs a trial process to check that isolation works here.
Status PrepareAndTry(const Isolation& isolation);

// Starts `command` under a tracer. The returned child is the tracer; it exits with the same status.
Result<std::unique_ptr<Child>> StartIsolated(const std::vector<std::string>& command,
                                             const Environment& environment,
                                             const Isolation& isolation);

// Whether the command is Python itself. Anything else may read RANK before it starts Python.
bool RunsPythonDirectly(const std::vector<std::string>& command);

// The processes of a dry run's ranks. Imports take most of a rank's time, so a Python process may
// become a fork server, which forks each rank from where the ranks would begin to differ; see
// _startup/et_replay_fork_server.py.
class RankProcesses {
 public:
  // The servers are told what to fork through files in `folder`.
  RankProcesses(std::vector<std::string> command, Environment environment, Isolation isolation,
                std::filesystem::path folder, bool forks);

  bool CanStart(int rank) const;  // False while its server is still importing.
  Status Start(int rank, const Environment& own_variables);
  void Poll();

  // These take a rank that was started and not yet removed.
  std::optional<int> StatusOf(int rank) const;  // As a shell reports it. Empty while it runs.
  std::string OutputOf(int rank, std::size_t from = 0) const;  // Standard output and error.
  std::int64_t HeldBytesOf(int rank) const;
  void Remove(int rank);  // Kills it and its descendants if it still runs.

 private:
  struct Server {
    std::shared_ptr<Child> child;
    std::filesystem::path stem;
    Descriptor requests;
    Descriptor replies;
    std::string unread;
    bool has_forked = false;
  };
  struct Process {
    std::shared_ptr<Child> child;  // Its own process, or its server's.
    std::optional<std::filesystem::path> forked_output;
    pid_t forked = 0;
    std::optional<int> status;
  };

  static std::size_t ServerOf(int rank);
  Status StartServer(Server& server, Environment environment);
  void ReadReplies(Server& server);

  const std::vector<std::string> command_;
  const Environment environment_;
  const Isolation isolation_;
  const std::filesystem::path folder_;
  const bool forks_;
  // Forks share their server's seed of string hashes, so with one server a job whose order of calls
  // follows that of a set would look healthy.
  std::array<Server, 2> servers_;
  std::map<int, Process> processes_;
  int files_ = 0;
};

}  // namespace et
