#include <fmt/format.h>

#include <algorithm>

#include "et/base/text.h"
#include "et/comm/hangs.h"
#include "et/rules/families.h"

namespace et {

void CheckLaterCalls(const Job& job, Findings& findings) {
  std::vector<int> running;
  std::vector<CallLog> logs;
  for (const RankDigest& rank : job.ranks) {
    if (!rank.later_calls || !rank.later_calls->notes) continue;
    if (!rank.later_calls->notes->has_exited) running.push_back(rank.comms.rank);
  }
  if (running.empty()) return;
  for (const RankDigest& rank : job.ranks) {
    if (rank.later_calls && rank.later_calls->rank == std::ssize(logs)) {
      logs.push_back(*rank.later_calls);
    }
  }
  std::optional<Finding> hang;
  if (job.world_size > 1 && std::ssize(logs) == job.world_size) {
    const JobMatch match = MatchByNames(logs);
    const Exchanges calls(logs, match);
    hang = FindNotedHang(calls);
    if (hang && IsCertainlyHung(calls)) {
      hang->message = "the job hung after its recorded step: " + hang->message;
      return findings.Prepend(*hang);
    }
    if (hang && EndsAtDifferentCalls(calls)) {
      hang->message = "the job stopped after its recorded step: " + hang->message;
      return findings.Prepend(*hang);
    }
  }
  // A rank that raised makes the others stop. A long wait alone may be a checkpoint, or a job that
  // its user stopped, so it changes no verdict.
  if (findings.Has(Rule::kRaisedLater) && !hang) return;
  findings.Add(Rule::kNotExited, std::nullopt,
               hang ? "the job may have hung after its recorded step, and the verdict covers only "
                      "that step: " +
                          hang->message
                    : fmt::format("{} had not exited normally when the notes were last written",
                                  ListRanks(running)));
}

}  // namespace et
