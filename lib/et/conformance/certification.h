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

// The names of each job's baseline and expected-failure list in a recursive run.
inline constexpr std::string_view kBaselineName = "baseline.json";
inline constexpr std::string_view kExpectedFailuresName = "expected-failures.txt";

struct CertifyRequest {
  std::filesystem::path path;
  ConformanceOptions options;  // Its `baseline` is left unset, and read from the path below.
  bool is_recursive = false;   // Certify every job under `path`.
  // Each of these two is a file, or in a recursive run a folder with the same subfolders as `path`.
  std::optional<std::filesystem::path> baseline;
  std::optional<std::filesystem::path> new_baseline;
  // In a recursive run, either one list for all jobs or a folder with a list in each subfolder.
  std::optional<std::filesystem::path> expected_failures;
  std::function<ProgressCallback()> make_progress_bar;  // Shows progress while a job is read.
  // Reads a job. A program that links the Chakra stage passes chakra::AnalyzeAnyJob.
  std::function<Result<Job>(const std::filesystem::path&, const JobOptions&,
                            const ProgressCallback&)>
      analyze = [](const auto&... arguments) { return AnalyzeJob(arguments...); };
  // Whether the user chose the level. If so, any level but static is an error for Chakra files.
  bool is_level_given = false;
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

  // One session for each job. The caller runs the checks, as GoogleTest tests or in a loop.
  std::deque<Session>& sessions() { return sessions_; }

  // Returns a certificate for each session, then for each unreadable job or orphaned baseline.
  Result<std::vector<Certificate>> Conclude() const;

  // Writes the requested baselines. Returns an error for each one that was not written.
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

// Runs the checks of one job. With `stops_early`, it stops after the first check that fails.
Result<Findings> CheckJob(const std::filesystem::path& path, const ConformanceOptions& options,
                          Replayer& replayer, bool stops_early);

}  // namespace et
