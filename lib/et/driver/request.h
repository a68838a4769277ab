#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "et/comm/edits.h"
#include "et/launch/identity.h"
#include "et/rules/job_analysis.h"

namespace et {

// If this variable is 1, the GPU starts the kernels of all streams in the order of their launch.
inline constexpr const char* kMaxConnectionsVariable = "CUDA_DEVICE_MAX_CONNECTIONS";

struct DeviceRequest {
  enum class Kind : std::uint8_t { kAny, kCpu, kGpu };

  Kind kind = Kind::kAny;
  std::optional<int> gpu;  // If empty, the local rank chooses the GPU.
  bool allows_tf32 = false;
  std::string max_connections;  // Value of kMaxConnectionsVariable; a launcher may not forward it.
};

struct AccuracyOptions {
  std::optional<std::filesystem::path> check_against;  // Folders, with a file for each rank.
  std::optional<std::filesystem::path> save_into;
  double relative_tolerance = 1e-4;
  double absolute_tolerance = 1e-4;
};

struct ProfileOptions {
  std::filesystem::path folder;
  int first_pass = 0;  // An index into the timed passes.
  std::optional<int> passes;
  bool gzips = false;
};

// All that a replay is asked to do. Every rank gets a copy.
struct ReplayRequest {
  std::filesystem::path path;
  JobOptions job;
  DeviceRequest device;
  int warmup_iterations = 5;
  int iterations = 10;
  std::uint64_t seed = 0;
  std::vector<std::filesystem::path> libraries;
  std::string backend;  // A c10d backend that an imported module registers; empty for Gloo or NCCL.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  std::optional<int> processes;  // If empty, one for each trace. A launcher overrides this.
  bool shrinks = false;          // Allows fewer processes than the job has ranks.
  bool shares_trace = false;     // Every rank replays the first trace at `path`.
  CommEdits edits;
  AccuracyOptions accuracy;
  std::optional<std::filesystem::path> record_into;  // The output folder of --et.
  std::optional<ProfileOptions> profile;
  bool keeps_pace = false;  // Keep the job's time between operators (--pace recorded).
  bool profiles_memory = false;
  bool verifies = false;            // The ranks gather their RankEvidence.
  bool checks_results = false;      // The RankEvidence is used to check collectives' results.
  bool compares_recording = false;  // Each rank compares its trace in `record_into` with the job's.
  bool probes = false;              // One process runs each operator signature once, and no more.
  // The folder in which ranks under a launcher leave results for the process that ran the launcher.
  std::optional<std::filesystem::path> results_folder;
  bool counts_gpus = false;  // The process reads no trace, and only fills in RankSetup::gpus.
};

// Replaces backend "gloo" by the CPU device, and "nccl" by the GPU. Fails if the other device was
// requested, or if another backend is named with no module to import that could register it.
Status SettleBackend(ReplayRequest& request);

// How many processes replay `job` here.
int ProcessCount(const Job& job, const ReplayRequest& request);

// Returns the traces to replay. Fails if their number does not suit `identity.world_size`.
Result<JobPaths> TracesFor(const ReplayRequest& request, const Identity& identity);

// Whether this rank needs Python: to import modules, compile graphs or launch Python kernels.
bool NeedsPython(const ReplayRequest& request, const Identity& identity);

// Builds a job in which every rank has the trace of `digest`. The world size is `least_ranks`, or
// more if the recorded collectives need more.
Result<Job> ShareTrace(const RankPaths& paths, RankDigest digest, int least_ranks,
                       const JobOptions& options);

// Returns the collectives of a runnable `job`, with the request's edits, for `processes` ranks.
Result<EditedComms> CommsToRun(const Job& job, const ReplayRequest& request, int processes);

}  // namespace et
