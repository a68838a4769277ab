#include <gtest/gtest.h>

#include <deque>
#include <iostream>

#include "command_line.h"
#include "et/base/files.h"
#include "et/conformance/gtest_checks.h"
#include "et/launch/memory.h"
#include "et/report/json_report.h"
#include "et/report/text_report.h"

namespace et {
namespace {

namespace fs = std::filesystem;

struct Flags {
  fs::path path;
  JobOptions job;
  ConformanceOptions conformance;
  ProgramReplayer::Options replayer;
  std::optional<fs::path> json;
  bool is_recursive = false;
  bool lists_rules = false;
  std::optional<std::string> explained_rule;
};

void AddFlags(CLI::App& app, Flags& flags) {
  app.add_option("--trace,trace", flags.path, "A trace, or a folder with one for each rank")
      ->type_name("PATH");
  const auto set_level = [&flags](const std::string& name) {
    for (const Level level : {Level::kStatic, Level::kProbe, Level::kReplay}) {
      if (name == ToString(level)) flags.conformance.level = level;
    }
  };
  app.add_option_function<std::string>("--level", set_level,
                                       "static runs nothing; probe runs each operator signature "
                                       "once; replay (the default) runs it all")
      ->check(CLI::IsMember({"static", "probe", "replay"}).description(""))
      ->type_name("LEVEL");
  app.add_option("--json", flags.json, "Write the certificate as JSON")->type_name("FILE");
  app.add_flag("--strict", flags.conformance.is_strict, "Count warnings as errors");
  app.add_flag("--recursive", flags.is_recursive, "Certify every job under the folder, a row each");
  const auto read_expected = [&flags](const std::string& file) {
    const Result<std::string> text = ReadFile(file);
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
  app.add_option("--load-library", "Load a library of custom operators; may be repeated")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name("FILE");
  app.add_option("--seed", "The seed of all generated data; by default 0")
      ->check(CLI::TypeValidator<std::uint64_t>(""))
      ->type_name("N");
  app.add_option("--launcher", flags.replayer.launcher,
                 "Start the ranks through this command, such as \"srun -n 16\"")
      ->type_name("COMMAND");
  AddTimeoutFlag(app, flags.replayer.timeout);
  app.add_flag("--list-rules", flags.lists_rules, "Print every rule");
  app.add_option("--explain", flags.explained_rule, "Print one rule and what to try")
      ->type_name("ID");
  app.footer(
      "GoogleTest's flags work too: --gtest_filter, --gtest_list_tests, --gtest_output=xml:FILE.\n"
      "Exit status: 0 certified, 1 nonconformant, 2 bad usage, 3 incomplete, 4 the machine "
      "failed.");
}

int ExitStatus(Verdict verdict) {
  if (verdict == Verdict::kIncomplete) return kExitIncomplete;
  return verdict > Verdict::kIncomplete ? kExitFailed : kExitOk;
}

int Explain(const std::string& id) {
  const std::optional<Rule> rule = FindRule(id);
  if (!rule) return Fail(UsageError(id + " is not a rule id; see --list-rules"));
  std::cout << RuleText(Describe(*rule));
  return kExitOk;
}

Status OpenSessions(const Flags& flags, Replayer& replayer, std::deque<Session>& sessions) {
  std::vector<fs::path> paths =
      flags.is_recursive ? FindJobFolders(flags.path) : std::vector<fs::path>();
  if (paths.empty()) paths = {flags.path};
  for (const fs::path& path : paths) {
    Result<JobAnalysis> job = AnalyzeJob(path, flags.job, TerminalProgress("Reading"));
    if (!job.ok()) return job.error();
    Session& session = sessions.emplace_back(path, *std::move(job), flags.conformance, replayer);
    const auto print = [&flags, &session](const CheckResult& check) {
      if (!flags.is_recursive) {
        std::cout << CheckLine(check) << std::flush;
      } else if (check.name == session.CheckNames().back()) {
        const Result<Certificate> certificate = session.Conclude();
        if (certificate.ok()) std::cout << VerdictRow(*certificate) << std::flush;
      }
    };
    RegisterChecks(session,
                   flags.is_recursive ? path.lexically_relative(flags.path).string() + "/" : "",
                   print);
  }
  return Ok();
}

int Report(const Flags& flags, const std::deque<Session>& sessions) {
  std::vector<Certificate> certificates;
  for (const Session& session : sessions) {
    Result<Certificate> certificate = session.Conclude();
    if (!certificate.ok()) return Fail(certificate.error());
    certificates.push_back(*std::move(certificate));
  }
  const Verdict verdict = WorstVerdict(certificates);
  if (flags.is_recursive) {
    std::cout << '\n'
              << std::ranges::count(certificates, verdict, &Certificate::verdict) << " of "
              << certificates.size() << " jobs: " << ToString(verdict) << " ("
              << ToString(flags.conformance.level) << ")\n";
  } else {
    std::cout << SummaryText(certificates.front());
  }
  if (flags.json) {
    const Status written =
        WriteAtomically(*flags.json, flags.is_recursive ? CertificatesJson(certificates)
                                                        : CertificateJson(certificates.front()));
    if (!written.ok()) return Fail(written.error());
  }
  return ExitStatus(verdict);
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
  if (const Status writable = flags.json ? CheckWritable(*flags.json) : Ok(); !writable.ok()) {
    return Fail(writable.error());
  }

  for (const std::string flag : {"--groups", "--skip", "--load-library", "--seed"}) {
    for (const std::string& value : app.get_option(flag)->results()) {
      flags.replayer.flags.insert(flags.replayer.flags.end(), {flag, value});
    }
  }
  flags.replayer.program = SiblingProgram("et_replay");
  flags.replayer.make_progress_bar = [] { return TerminalProgress("Replaying"); };
  flags.conformance.available_memory = AvailableMemory();
  ProgramReplayer replayer(flags.replayer);
  std::deque<Session> sessions;
  if (flags.path.empty()) {
    RegisterChecks(sessions.emplace_back("", JobAnalysis(), flags.conformance, replayer), "",
                   nullptr);
  } else if (const Status opened = OpenSessions(flags, replayer, sessions); !opened.ok()) {
    return Fail(opened.error());
  }
  GTEST_FLAG_SET(catch_exceptions, false);
  // The verdict says more than GoogleTest's status, which knows nothing of "incomplete".
  std::ignore = RUN_ALL_TESTS();
  return lists_tests ? kExitOk : Report(flags, sessions);
}

}  // namespace
}  // namespace et

int main(int argc, char** argv) {
  return et::GuardedMain([&] { return et::Main({argv, argv + argc}); });
}
