#include <iostream>

#include "command_line.h"
#include "et/base/text.h"
#include "et/report/dumps.h"
#include "et/report/json_report.h"
#include "et/report/text_report.h"

namespace et {
namespace {

struct Flags {
  std::filesystem::path path;
  JobOptions job;
  bool prints_json = false;
  bool prints_nodes = false;
};

// Findings go to standard error, so that the output can be piped.
int Conclude(const Findings& findings, const JobAnalysis* job) {
  std::cout.flush();
  std::cerr << FindingsText(findings, job);
  return findings.Has(Severity::kError) ? kExitFailed : kExitOk;
}

int ShowJob(const Flags& flags, bool shows_comms) {
  const Result<JobAnalysis> job = AnalyzeJob(flags.path, flags.job, TerminalProgress("Reading"));
  if (!job.ok()) return Fail(job.error());
  if (shows_comms) {
    std::cout << (flags.prints_json ? CommsJson(*job) : CommsText(*job));
  } else {
    std::cout << (flags.prints_json ? JobInfoJson(*job) : JobInfoText(*job));
  }
  return Conclude(job->findings, &*job);
}

int ShowPlans(const Flags& flags) {
  const Result<JobPaths> paths = ChooseTraces(flags.path, flags.job);
  if (!paths.ok()) return Fail(paths.error());
  Findings findings = paths->findings;
  for (const RankPaths& rank : paths->ranks) {
    AssumedCatalog catalog;
    const Result<RankAnalysis> analysis =
        AnalyzeRank(rank, flags.job.plan, catalog, TerminalProgress("Reading"));
    if (!analysis.ok()) return Fail(analysis.error());
    std::cout << "# " << Printable(analysis->summary.file) << '\n'
              << (flags.prints_nodes ? TraceText(*analysis->plan.trace) : PlanText(analysis->plan));
    findings.Merge(analysis->summary.findings, rank.rank);
  }
  return Conclude(findings, nullptr);
}

int Main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Looks at PyTorch execution traces without running them.", "et_trace");
  app.require_subcommand(1);
  CLI::App* const info = app.add_subcommand(
      "info", "Ranks, steps, operators, collectives, predicted cost and the node account");
  CLI::App* const plan = app.add_subcommand("plan", "The steps that a replay would run");
  CLI::App* const comms = app.add_subcommand("comms", "Each rank's collectives, with their groups");
  for (CLI::App* command : {info, plan, comms}) {
    command->add_option("path", flags.path, "A trace, or a folder with one for each rank")
        ->required()
        ->type_name("");
    AddJobFlags(*command, flags.job);
    AddPlanFlags(*command, flags.job.plan);
    if (command != plan) command->add_flag("--json", flags.prints_json, "Print JSON");
  }
  plan->add_flag("--nodes", flags.prints_nodes,
                 "Print every node as it nested, in place of the steps");
  if (const auto status = ParseFlags(app, argc, argv)) return *status;
  return plan->parsed() ? ShowPlans(flags) : ShowJob(flags, comms->parsed());
}

}  // namespace
}  // namespace et

int main(int argc, char** argv) {
  return et::GuardedMain([&] { return et::Main(argc, argv); });
}
