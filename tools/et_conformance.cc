#include <gtest/gtest.h>

#include <deque>
#include <iostream>
#include <set>

#include "command_line.h"
#include "et/base/files.h"
#include "et/base/text.h"
#include "et/conformance/gtest_checks.h"
#include "et/conformance/many_jobs.h"
#include "et/launch/memory.h"
#include "et/paths/content.h"
#include "et/report/ci_reports.h"
#include "et/report/html_report.h"
#include "et/report/json_report.h"
#include "et/report/text_report.h"
#include "et/summary/baseline_file.h"
#include "kit_flags.h"

namespace et {
namespace {

namespace fs = std::filesystem;

struct Flags {
  fs::path path;
  JobOptions job;
  ConformanceOptions conformance;
  ProgramReplayer::Options replayer;
  std::optional<fs::path> baseline;
  std::optional<fs::path> new_baseline;
  std::optional<fs::path> json;
  std::optional<fs::path> junit;
  std::optional<fs::path> markdown;
  std::optional<fs::path> annotations;
  std::optional<fs::path> html;
  bool is_recursive = false;
  bool lists_jobs = false;
  bool lists_rules = false;
  std::optional<std::string> explained_rule;
};

void AddBaselineFlags(CLI::App& app, Flags& flags) {
  app.add_option("--baseline", flags.baseline, "Fail if the job is worse than this baseline")
      ->type_name("FILE");
  app.add_option("--write-baseline", flags.new_baseline, "Save the job's summary as a baseline")
      ->type_name("FILE");
  AddToleranceFlag(app, flags.conformance.tolerances);
  app.add_flag("--gate-time", flags.conformance.is_timed,
               "Also time the replay, for the baseline that is read or written");
}

void AddReportFlags(CLI::App& app, Flags& flags) {
  app.add_option("--json", flags.json, "Write the certificate as JSON")->type_name("FILE");
  app.add_option("--html", flags.html, "Write a page with charts")->type_name("FILE");
  app.add_option("--junit", flags.junit, "Write JUnit XML")->type_name("FILE");
  app.add_option("--markdown", flags.markdown, "Write a summary for a pull request")
      ->type_name("FILE");
  app.add_option("--annotations", flags.annotations,
                 "Write GitHub annotations, for a workflow to print")
      ->type_name("FILE");
}

void AddFlags(CLI::App& app, Flags& flags) {
  app.add_option("--trace,trace", flags.path, "A trace, or a folder with one for each rank")
      ->type_name("PATH");
  AddLevelFlag(app, flags.conformance.level,
               "static runs nothing; probe runs each operator signature once; replay (the "
               "default) runs it all");
  AddBaselineFlags(app, flags);
  AddReportFlags(app, flags);
  app.add_flag("--strict", flags.conformance.is_strict, "Count warnings as errors");
  app.add_flag("--recursive", flags.is_recursive, "Certify every job under the folder, a row each");
  const auto read_expected = [&flags](const std::string& file) {
    const Result<std::string> text = ReadTextFile(file);
    auto entries = text.ok() ? ParseExpectedFailures(*text) : text.error();
    if (!entries.ok()) throw CLI::ValidationError("--expect-failures", entries.error().message);
    flags.conformance.expected_failures = *std::move(entries);
  };
  app.add_option_function<std::string>(
         "--expect-failures", read_expected,
         "Known findings, one a line: RULE-ID [rank=N] [node=N] [text]")
      ->type_name("FILE")
      ->excludes("--recursive");
  AddJobFlags(app, flags.job);
  AddSkipFlag(app, flags.job.plan);
  AddReplayerFlags(app);
  app.add_option("--launcher", flags.replayer.launcher,
                 "Start the ranks through this command, such as \"srun -n 16\"")
      ->type_name("COMMAND");
  AddTimeoutFlag(app, flags.replayer.timeout);
  app.add_flag("--list-jobs", flags.lists_jobs, "Print the folders that --recursive would certify");
  app.add_flag("--list-rules", flags.lists_rules, "Print every rule");
  app.add_option("--explain", flags.explained_rule, "Print one rule and what to try")
      ->type_name("ID");
  app.footer(
      "GoogleTest's flags work too: --gtest_filter, --gtest_list_tests, --gtest_output=xml:FILE.\n"
      "Exit status: 0 certified, 1 nonconformant or regressed, 2 bad usage, 3 incomplete, 4 the "
      "machine failed.");
}

int ExitStatus(Verdict verdict) {
  if (verdict == Verdict::kIncomplete) return kExitIncomplete;
  return verdict > Verdict::kIncomplete ? kExitFailed : kExitOk;
}

int Explain(const std::string& id) {
  const std::optional<Rule> rule = FindRule(id);
  if (!rule) {
    return Fail(UsageError(id + " is not a rule id; see --list-rules"));
  }
  std::cout << RuleText(Describe(*rule));
  return kExitOk;
}

int ListJobs(const fs::path& root) {
  const std::vector<fs::path> folders = FindJobFolders(root);
  if (folders.empty()) {
    return Fail(UsageError("no folder of traces at or under " + root.string()));
  }
  for (const fs::path& folder : folders) {
    std::cout << Printable(folder.lexically_relative(root).string()) << '\n';
  }
  return kExitOk;
}

// With --recursive the flag names a folder that is laid out like the traces, or is theirs.
fs::path BaselineOf(const Flags& flags, const fs::path& given, const fs::path& job) {
  return flags.is_recursive ? BaselineIn(given, flags.path, job) : given;
}

// Empty if there is none. For a folder, it is some name inside.
fs::path GoogleTestOutput() {
  const std::string flag = GTEST_FLAG_GET(output);
  if (!Contains(flag, ":")) return {};
  return flag.substr(flag.find(':') + 1) +
         (flag.ends_with('/') || flag.ends_with(':') ? "report" : "");
}

// GoogleTest opens its report only at the end, and aborts if it cannot.
Status CheckGoogleTestOutput() {
  if (GoogleTestOutput().empty()) return Ok();
  const fs::path file = fs::absolute(GoogleTestOutput());
  std::error_code ignored;  // It would make the folders too.
  fs::create_directories(file.parent_path(), ignored);
  return CheckOutputPath(file);
}

Status CheckRequest(const Flags& flags) {
  if (flags.conformance.is_timed && flags.conformance.level != Level::kReplay) {
    return UsageError("--gate-time needs --level replay");
  }
  if (flags.conformance.is_timed && !flags.baseline && !flags.new_baseline) {
    return UsageError("--gate-time needs --baseline or --write-baseline");
  }
  for (const auto& file :
       {flags.json, flags.junit, flags.markdown, flags.annotations, flags.html}) {
    if (Status writable = file ? CheckOutputPath(*file) : Ok(); !writable.ok()) return writable;
  }
  return CheckGoogleTestOutput();
}

Result<ConformanceOptions> OptionsFor(const Flags& flags, const fs::path& job) {
  if (flags.new_baseline) {
    const fs::path file = BaselineOf(flags, *flags.new_baseline, job);
    std::error_code ignored;  // The check that follows reports it.
    if (flags.is_recursive) fs::create_directories(file.parent_path(), ignored);
    if (const Status writable = CheckOutputPath(file); !writable.ok()) return writable.error();
  }
  ConformanceOptions options = flags.conformance;
  if (!flags.baseline) return options;
  const fs::path file = BaselineOf(flags, *flags.baseline, job);
  Result<JobSummary> summary = ReadBaseline(file);
  if (!summary.ok()) return summary.error();
  if (options.is_timed && !summary->time) {
    return UsageError(file.string() + " holds no time; write it again with --gate-time");
  }
  options.baseline = {file.string(), *std::move(summary)};
  return options;
}

Result<ProfiledJob> ReadJob(const Flags& flags, const fs::path& path) {
  if (flags.baseline || flags.new_baseline || flags.html) {
    return ProfileJob(path, flags.job, TerminalProgress("Reading"));
  }
  Result<JobAnalysis> job = AnalyzeJob(path, flags.job, TerminalProgress("Reading"));
  if (!job.ok()) return job.error();
  return ProfiledJob{*std::move(job)};
}

struct Jobs {
  std::deque<Session> sessions;
  std::vector<Certificate> unopened;
  std::set<std::string> shown;  // The paths whose rows have been printed.
};

Status OpenSession(const Flags& flags, const fs::path& path, Replayer& replayer, Jobs& jobs) {
  // What is no job needs no baseline, and no folder for one.
  if (const auto found = flags.is_recursive ? FindJob(path) : JobPaths(); !found.ok()) {
    return found.error();
  }
  Result<ConformanceOptions> options = OptionsFor(flags, path);
  if (!options.ok()) return options.error();
  Result<ProfiledJob> job = ReadJob(flags, path);
  if (!job.ok()) return job.error();
  Session& session = jobs.sessions.emplace_back(path, std::move(job->analysis), *std::move(options),
                                                replayer, std::move(job->ranks));
  const auto print = [&flags, &session, &jobs](const CheckResult& check) {
    if (!flags.is_recursive) {
      std::cout << CheckLine(check) << std::flush;
    } else if (check.name == session.CheckNames().back()) {
      const Result<Certificate> certificate = session.Conclude();
      if (!certificate.ok()) return;
      jobs.shown.insert(certificate->path);
      std::cout << VerdictRow(*certificate) << std::flush;
    }
  };
  RegisterChecks(
      session, flags.is_recursive ? path.lexically_relative(flags.path).string() + "/" : "", print);
  return Ok();
}

Status OpenJobs(const Flags& flags, Replayer& replayer, Jobs& jobs) {
  const std::vector<fs::path> paths =
      flags.is_recursive ? FindJobFolders(flags.path) : std::vector<fs::path>();
  if (paths.empty()) return OpenSession(flags, flags.path, replayer, jobs);
  const Level level = flags.conformance.level;
  if (flags.baseline) jobs.unopened = VanishedJobs(*flags.baseline, flags.path, paths, level);
  for (const fs::path& path : paths) {
    Status opened = OpenSession(flags, path, replayer, jobs);
    if (opened.ok()) continue;
    if (opened.error().fault == Fault::kMachine) return opened;
    jobs.unopened.push_back(UnreadJob(path, level, opened.error()));
  }
  return Ok();
}

Status WriteReports(const Flags& flags, const std::vector<Certificate>& certificates) {
  Status status = Ok();
  const auto write = [&](const std::optional<fs::path>& file, const auto& report) {
    if (file && status.ok()) status = WriteAtomically(*file, report(certificates));
  };
  write(flags.json, [&](const std::vector<Certificate>& all) {
    return flags.is_recursive ? CertificatesJson(all) : CertificateJson(all.front());
  });
  write(flags.junit, JUnitXml);
  write(flags.markdown, MarkdownSummary);
  write(flags.annotations, GitHubAnnotations);
  write(flags.html, HtmlReport);
  return status;
}

// A job that is merely incomplete or regressed has a sound summary; a faulty one has not.
Status WriteBaseline(const Flags& flags, const Session& session, const Certificate& certificate) {
  const fs::path file = BaselineOf(flags, *flags.new_baseline, certificate.path);
  const std::optional<JobSummary>& summary = session.summary();
  if (!summary || certificate.verdict == Verdict::kNonconformant) {
    return TraceError(file.string() + " was not written, since the job's traces are at fault");
  }
  if (flags.conformance.is_timed && !summary->time) {
    return TraceError(file.string() + " was not written, since the job could not be timed");
  }
  return WriteAtomically(file, BaselineJson(*summary));
}

int Report(const Flags& flags, const Jobs& jobs) {
  std::vector<Certificate> certificates;
  for (const Session& session : jobs.sessions) {
    Result<Certificate> certificate = session.Conclude();
    if (!certificate.ok()) return Fail(certificate.error());
    certificates.push_back(*std::move(certificate));
  }
  Findings findings;
  for (const Certificate& certificate : certificates) findings.Merge(certificate.findings);
  if (flags.conformance.level != Level::kStatic && !findings.Has(Severity::kError)) {
    WarnOfIdleSkips(flags.job.plan.skipped, findings);
  }
  certificates.insert(certificates.end(), jobs.unopened.begin(), jobs.unopened.end());
  for (const Certificate& certificate : certificates) {
    if (flags.is_recursive && !jobs.shown.contains(certificate.path)) {
      std::cout << VerdictRow(certificate);
    }
  }
  std::cout << (flags.is_recursive ? JobsSummaryText(certificates)
                                   : SummaryText(certificates.front()));
  const Status reported = WriteReports(flags, certificates);
  if (!reported.ok()) return Fail(reported.error());
  int status = ExitStatus(WorstVerdict(certificates));
  for (std::size_t i = 0; flags.new_baseline && i < jobs.sessions.size(); ++i) {
    const Status written = WriteBaseline(flags, jobs.sessions[i], certificates[i]);
    if (!written.ok()) status = Fail(written.error());
  }
  return status;
}

// GoogleTest would answer --help with its own, so it sees only its own flags.
void TakeGoogleTestFlags(std::vector<char*>& arguments) {
  const auto theirs = std::ranges::stable_partition(
      arguments, [](std::string_view flag) { return !flag.starts_with("--gtest_"); });
  std::vector<char*> flags = {arguments.front()};
  flags.insert(flags.end(), theirs.begin(), theirs.end());
  arguments.erase(theirs.begin(), theirs.end());
  auto count = static_cast<int>(flags.size());
  flags.push_back(nullptr);
  testing::InitGoogleTest(&count, flags.data());
  arguments.insert(arguments.end(), flags.begin() + 1,
                   flags.begin() + count);  // Those it does not know.
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
}

int Main(std::vector<char*> arguments) {
  TakeGoogleTestFlags(arguments);
  Flags flags;
  CLI::App app("Certifies that a job's PyTorch execution traces are whole, agree, and replay.",
               "et_conformance");
  AddFlags(app, flags);
  const bool lists_tests = GTEST_FLAG_GET(list_tests);
  if (!lists_tests || arguments.size() > 1) {
    if (const auto status = ParseFlags(app, static_cast<int>(arguments.size()), arguments.data())) {
      return *status;
    }
  }
  if (flags.explained_rule) return Explain(*flags.explained_rule);
  if (flags.lists_rules) {
    std::cout << RuleListText();
    return kExitOk;
  }
  if (flags.path.empty() && !lists_tests) {
    return Fail(UsageError("--trace is required; see --help"));
  }
  if (flags.lists_jobs) return ListJobs(flags.path);
  // --write-baseline may well name the file that --baseline reads.
  for (const char* const baseline : {"--baseline", "--write-baseline"}) {
    const Status apart = CheckFilesDiffer(app,
                                          {baseline, "--groups", "--expect-failures", "--json",
                                           "--html", "--junit", "--markdown", "--annotations"},
                                          {{"--gtest_output", GoogleTestOutput()}});
    if (!apart.ok()) return Fail(apart.error());
  }
  if (app.count("--tolerance") > 0 && !flags.baseline && !flags.new_baseline) {
    return Fail(UsageError("--tolerance needs --baseline"));
  }
  if (const Status sound = CheckRequest(flags); !sound.ok()) return Fail(sound.error());

  flags.replayer.flags = ReplayerArguments(app, flags.job.limits);
  flags.replayer.program = SiblingProgram("et_replay");
  flags.replayer.make_progress_bar = [] { return TerminalProgress("Replaying"); };
  flags.conformance.available_memory = AvailableMemory();
  ProgramReplayer replayer(flags.replayer);
  TemporaryFolder::RemoveAllOnSignal();
  Jobs jobs;
  if (flags.path.empty()) {
    RegisterChecks(jobs.sessions.emplace_back("", JobAnalysis(), flags.conformance, replayer), "",
                   nullptr);
  } else if (const Status opened = OpenJobs(flags, replayer, jobs); !opened.ok()) {
    return Fail(opened.error());
  }
  GTEST_FLAG_SET(catch_exceptions, false);
  // The verdict says more than GoogleTest's status, which knows nothing of "incomplete".
  std::ignore = RUN_ALL_TESTS();
  return lists_tests ? kExitOk : Report(flags, jobs);
}

}  // namespace
}  // namespace et

int main(int argc, char** argv) {
  return et::GuardedMain([&] { return et::Main({argv, argv + argc}); });
}
