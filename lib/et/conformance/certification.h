#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "et/conformance/session.h"
#include "et/paths/chakra_paths.h"

namespace et {

// With `is_recursive`, each job's files have these names.
inline constexpr std::string_view kBaselineName = "baseline.json";
inline constexpr std::string_view kExpectedFailuresName = "expected-failures.txt";

struct CertifyRequest {
  std::filesystem::path path;
  ConformanceOptions options;  // Without its baseline, which is read from the file below.
  bool is_recursive = false;   // Every job under `path`.
  // If recursive, these name a folder that is laid out like the jobs.
  std::optional<std::filesystem::path> baseline;
  std::optional<std::filesystem::path> new_baseline;
  // If recursive, a list for all jobs, or a folder that is laid out like them.
  std::optional<std::filesystem::path> expected_failures;
  std::function<ProgressCallback()> make_progress_bar;  // For reading each job.
  // A program that links Chakra's reader gives its own.
  std::function<Result<Job>(const std::filesystem::path&, const JobOptions&,
                            const ProgressCallback&)>
      analyze = [](const auto&... arguments) { return AnalyzeJob(arguments...); };
  bool is_level_given = false;  // If not, Chakra files are checked at the one level that they have.
};

// The certification of all the jobs that a request names.
class Certification {
 public:
  // NOLINTNEXTLINE(*-noexcept-move-constructor): moving a deque allocates.
  Certification(Certification&&) = default;
  Certification& operator=(Certification&&) = delete;
  ~Certification() = default;

  // Reads the jobs and their baselines. `replayer` must outlive the result.
  static Result<Certification> Open(CertifyRequest request, Replayer& replayer);

  // The caller runs their checks, as GoogleTest tests or in a loop.
  std::deque<Session>& sessions() { return sessions_; }

  // A certificate for each session, and then for each job that could not be opened or is gone.
  Result<std::vector<Certificate>> Conclude() const;

  // Writes the baselines that were asked for, and returns why any could not be.
  std::vector<Error> WriteBaselines(const std::vector<Certificate>& certificates) const;

 private:
  explicit Certification(CertifyRequest request) : request_(std::move(request)) {}

  std::filesystem::path BaselineOf(const std::filesystem::path& given,
                                   const std::filesystem::path& job) const;
  Result<ConformanceOptions> OptionsFor(const std::filesystem::path& job) const;
  Status OpenJob(const std::filesystem::path& job, Replayer& replayer);
  void AddVanishedJobs(const std::vector<std::filesystem::path>& jobs);

  CertifyRequest request_;
  std::deque<Session> sessions_;
  std::vector<Certificate> unopened_;
};

// The findings of one job. With `stops_early`, the checks after one that fails are left out.
Result<Findings> CheckJob(const std::filesystem::path& path, const ConformanceOptions& options,
                          Replayer& replayer, bool stops_early);

}  // namespace et
