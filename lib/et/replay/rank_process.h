#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "et/backend/python_host.h"
#include "et/backend/rendezvous.h"
#include "et/backend/watchdog.h"
#include "et/driver/job_result.h"
#include "et/driver/request.h"
#include "et/launch/child.h"
#include "et/launch/progress.h"

namespace et {

// Callbacks that report a rank's outcome under a launcher such as torchrun. They must report at
// once, since the launcher may kill the rank as soon as another rank exits.
struct RankEvents {
  // Called on rank 0. The result is empty if the job is not runnable.
  std::function<void(const Job&, const Result<JobResult>&)> on_job_end;
  // These two may be called on another thread. `on_alarm` is called when another rank has failed,
  // and must end the process.
  std::function<void(const RankResult&)> on_own_failure;
  std::function<void(const Error&)> on_alarm;
};

// One process's part in a replay. After a failure, threads may be stuck in Gloo or the store and
// destructors would wait for them, so the process should end without destroying this object.
class RankProcess {
 public:
  // `python` is null in a process without a Python interpreter.
  explicit RankProcess(PythonHost* python) : python_(python) {}

  // Gets the request from the parent process and sends the results back. False if the rank failed.
  bool RunSupervised(const Supervision& supervision);

  // Runs under a launcher. Returns false if the rank failed and `events` has been told why.
  Result<bool> RunLaunched(const ReplayRequest& request, const Identity& identity,
                           const RankEvents& events);

 private:
  Status Join(const ReplayRequest& request, const Identity& identity, Progress& progress);
  Result<std::vector<RankResult>> Gather(const RankResult& own);

  PythonHost* python_;
  Progress own_progress_;
  std::optional<Rendezvous> rendezvous_;
  std::optional<Watchdog> watchdog_;
};

}  // namespace et
