#include "et/conformance/many_jobs.h"

#include <set>
#include <string>
#include <utility>

#include "et/report/text_report.h"

namespace et {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBaselineName = "baseline.json";

Certificate WithOneFinding(const fs::path& job, Level level, Verdict verdict, Rule rule,
                           std::string message) {
  Certificate certificate{.path = job.string(), .level = level, .verdict = verdict};
  certificate.findings.Add(rule, std::nullopt, std::move(message));
  certificate.finding_lines = FindingLines(certificate.findings, nullptr);
  certificate.reason = certificate.finding_lines.front();
  certificate.remedy = Describe(rule).remedy;
  return certificate;
}

}  // namespace

fs::path BaselineIn(const fs::path& baselines, const fs::path& root, const fs::path& job) {
  return (baselines / job.lexically_relative(root) / kBaselineName).lexically_normal();
}

Certificate UnreadJob(const fs::path& job, Level level, const Error& why) {
  return WithOneFinding(job, level, Verdict::kIncomplete, Rule::kUnreadJob, why.message);
}

std::vector<Certificate> VanishedJobs(const fs::path& baselines, const fs::path& root,
                                      const std::vector<fs::path>& jobs, Level level) {
  std::set<fs::path> unused;
  std::error_code ignored;  // Each job says for itself that it has no baseline.
  for (const fs::path& file : fs::recursive_directory_iterator(
           baselines, fs::directory_options::skip_permission_denied, ignored)) {
    if (file.filename() == kBaselineName) unused.insert(file.lexically_normal());
  }
  for (const fs::path& job : jobs) unused.erase(BaselineIn(baselines, root, job));
  std::vector<Certificate> vanished;
  for (const fs::path& file : unused) {
    const fs::path job = root / file.lexically_relative(baselines.lexically_normal()).parent_path();
    vanished.push_back(
        WithOneFinding(job, level, Verdict::kRegressed, Rule::kVanishedJob,
                       file.string() + " is the baseline of a job that has no traces"));
  }
  return vanished;
}

}  // namespace et
