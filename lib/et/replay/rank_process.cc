#include "et/replay/rank_process.h"

#include <string>
#include <tuple>
#include <utility>

#include "et/driver/replay_job.h"
#include "et/driver/wire.h"
#include "et/launch/rank_failure.h"
#include "et/replay/rank_replay.h"

namespace et {

Status RankProcess::Join(const ReplayRequest& request, const Identity& identity,
                         Progress& progress) {
  progress.BeginMeeting("joining the other ranks");
  Result<Rendezvous> joined = Rendezvous::Join(identity, request.timeout);
  if (!joined.ok()) return joined.error();
  rendezvous_ = *std::move(joined);
  return Ok();
}

bool RankProcess::RunSupervised(const Supervision& supervision) {
  const auto send = [&](const std::vector<RankResult>& results) {
    return supervision.Send(Encode(results)).ok();
  };
  const Result<ReplayRequest> request = DecodeRequest(supervision.Request());
  if (request.ok() && request->probes) {
    return send(ProbeJob(*request, *supervision.progress, python_));
  }
  const Status joined =
      request.ok() ? Join(*request, supervision.identity, *supervision.progress) : request.error();
  if (!joined.ok()) {
    send({{.error = joined.error()}});
    return false;
  }
  RankReplay replay = ReplayRank(*request, *rendezvous_, *supervision.progress, python_);
  if (replay.job && !replay.job->is_runnable()) replay.result.findings.Merge(replay.job->findings);
  return send({replay.result}) && replay.result.finished && rendezvous_->Leave().ok();
}

Result<std::vector<RankResult>> RankProcess::Gather(const RankResult& own) {
  own_progress_.BeginMeeting("gathering the results");
  const auto messages = rendezvous_->Gather("report its results", Encode(std::vector{own}));
  if (!messages.ok()) return messages.error();
  std::vector<RankResult> results;
  for (const std::string& message : *messages) {
    Result<std::vector<RankResult>> decoded = DecodeResults(message);
    if (!decoded.ok()) return decoded.error();
    results.push_back(std::move(decoded->front()));
  }
  return results;
}

Result<bool> RankProcess::RunLaunched(const ReplayRequest& request, const Identity& identity,
                                      const RankEvents& events) {
  const int rank = identity.rank;
  const auto leave = [rank,
                      folder = request.results_folder](const std::vector<RankResult>& results) {
    return folder ? LeaveResults(*folder, rank, results) : Ok();
  };
  const auto fail = [leave, events](const RankResult& result) {
    events.on_own_failure(result);
    std::ignore = leave({result});
  };
  // Check the number of traces before joining the others, as every rank finds a mismatch itself.
  if (const auto paths = TracesFor(request, identity); !paths.ok()) return paths.error();
  own_progress_.set_rank(rank);
  own_progress_.BeginMeeting("starting");
  WatchOwnRank(own_progress_, request.timeout, [rank, fail](const Finding& finding) {
    RankResult result{.rank = rank};
    result.findings.Add(finding);
    fail(result);
  });
  if (const Status joined = Join(request, identity, own_progress_); !joined.ok()) {
    return joined.error();
  }
  // If the watchdog finds that a rank died or stopped, save that error in place of this rank's
  // result, because it is why this rank's calls failed.
  const auto conclude = [rank, leave](const Error& conclusion) {
    if (conclusion.fault == Fault::kMachine) {
      std::ignore = leave({{.rank = rank, .error = conclusion}});
    }
    return conclusion;
  };
  watchdog_.emplace(*rendezvous_, own_progress_, [events, conclude](const Error& conclusion) {
    events.on_alarm(conclude(conclusion));
  });

  const auto [job, own] = ReplayRank(request, *rendezvous_, own_progress_, python_);
  if (own.error && own.error->fault == Fault::kUsage) return *own.error;
  if (job && !job->is_runnable()) {
    if (rank == 0) events.on_job_end(*job, JobResult());
    // A launcher kills rank 0 if another rank exits, so wait until rank 0 has reported.
    std::ignore = rendezvous_->Barrier("stop");
    std::ignore = rendezvous_->Leave();
    return false;
  }
  if (!own.finished || !job) {
    fail(own);
    if (own.findings.Has(Rule::kTooLittleMemory)) return false;
    return conclude(watchdog_->Raise());
  }
  Result<std::vector<RankResult>> results = Gather(own);
  if (!results.ok()) return results.error();
  if (rank == 0) {
    const Status left = leave(*results);
    Result<JobResult> result = left.ok() ? CombineResults(*std::move(results)) : left.error();
    events.on_job_end(*job, CheckResults(*job, request, std::move(result)));
  }
  return rendezvous_->Leave().ok();
}

}  // namespace et
