#include <iostream>

#include "command_line.h"
#include "et/param/outputs.h"
#include "et/report/text_report.h"

namespace et {
namespace {

int Main(int argc, char** argv) {
  std::filesystem::path path;
  JobOptions options;
  CLI::App app(
      "Applies the static rules to one execution trace, and answers as PARAM's validate_trace "
      "does. et_conformance also checks a job's ranks against each other.",
      "validate_trace");
  AddArgument(app, "file", path, "A trace, plain or gzipped");
  AddJobFlags(app, options);
  if (const auto status = ParseFlags(app, argc, argv)) return *status;
  if (std::filesystem::is_directory(path)) {
    return Fail(UsageError(path.string() +
                           " is a folder; check a whole job with et_conformance --level static"));
  }
  const Result<Job> job = AnalyzeJob(path, options, TerminalProgress("Reading"));
  if (!job.ok()) return Fail(job.error());
  const Findings reasons = job->findings.Without(Rule::kPartOfLargerJob);
  const bool is_valid = job->ranks.front().is_whole && !reasons.Has(Severity::kError);
  std::cout << ParamCountsText(ReadTrace(path, {}, options.limits))
            << "Trace validation result =  " << (is_valid ? "True" : "False") << '\n'
            << FindingsText(reasons, &*job);
  return is_valid ? kExitOk : kExitFailed;
}

}  // namespace
}  // namespace et

int main(int argc, char** argv) {
  return et::GuardedMain([&] { return et::Main(argc, argv); });
}
