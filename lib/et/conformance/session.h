#pragma once

#include "et/conformance/checks.h"

namespace et {

// The certification of one job. Its checks may be run in any order, or not at all.
class Session {
 public:
  // `replayer` must outlive the session. Baselines and charts need JobOptions::describes_work.
  Session(std::filesystem::path path, Job job, ConformanceOptions options, Replayer& replayer);

  // "Suite.Name" of each check at the session's level, in order.
  std::vector<std::string> CheckNames() const;
  CheckResult RunCheck(const std::string& name);

  // Fails if the machine or the request was at fault, so that there is no verdict.
  Result<Certificate> Conclude() const;

  const Runs& runs() const { return runs_; }

 private:
  Runs runs_;
  std::optional<Estimate> estimate_;                                   // For the charts.
  std::map<std::string, std::pair<CheckReport, CheckResult>> checks_;  // Checks that have run.
  Findings replay_findings_;
};

}  // namespace et
