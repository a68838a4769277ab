#include "replay_output.h"

#include <iostream>

#include "command_line.h"
#include "et/base/text.h"
#include "et/param/outputs.h"
#include "et/report/text_report.h"

namespace et {

int FailReplay(const Error& error) {
  if (Fail(error) == kExitUsage) return kExitUsage;
  std::cerr << kReplayFailed;
  return kExitFailed;
}

int Refuse(const Job& job) {
  std::cerr << FindingsText(job.findings, &job);
  return FailReplay(TraceError("nothing was replayed"));
}

int Report(const ReplayCommand& command, const Job& job, const Result<JobResult>& result) {
  if (!result.ok()) return FailReplay(result.error());
  // The heading has said the first, and the replay's own findings say the second.
  Findings findings = job.findings.Without(Rule::kPartOfLargerJob).Without(Rule::kHiddenWork);
  findings.Merge(result->findings);
  Findings standing;
  std::int64_t expected = 0;
  for (const Finding& finding : SeparateExpected(findings, command.report.expected_failures)) {
    if (result->finished && IsListed(finding, command.report.expected_failures)) {
      expected += finding.count;
    } else {
      standing.Add(finding);
    }
  }
  if (expected > 0) std::cout << Counted(expected, "finding") << " occurred as expected\n";
  if (const auto right = result->right_results) {
    std::cout << "Checked: " << Counted(*right, "collective") << " gave the right result\n";
  }
  (result->finished ? std::cout : std::cerr) << FindingsText(standing, &job);
  if (!result->finished) return FailReplay(TraceError("the replay failed"));
  WarnOfIdleSkips(command.report.typed_skips, findings);
  std::cout << FiguresText(command, result->ranks);
  const Status written = WriteOutputs(command, result->ranks, findings);
  if (!written.ok()) return FailReplay(written.error());
  if (standing.Has(Severity::kError)) {
    return FailReplay(TraceError("the replay ran to its end, but diverged"));
  }
  if (command.request.accuracy.check_against) std::cout << kResultsAreAsSaved;
  std::cout << kReplaySucceeded;
  return kExitOk;
}

}  // namespace et
