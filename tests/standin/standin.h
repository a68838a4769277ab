#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "et/testing/trace_builder.h"
#include "support/programs.h"

// Runs the programs on the stand-ins for NVIDIA's libraries, and reads what those logged.
namespace et {

// One line of a log: "kernel s0 cublasSgemm_v2", "wait s3 e7", "nccl s5 AllReduce 256 of 2".
struct LoggedCall {
  std::string kind;
  std::string stream;
  std::string rest;
};

using Log = std::vector<LoggedCall>;

struct StandInRun {
  Ending ending;
  nlohmann::json json;
  std::vector<Log> logs;  // Of each process that used its GPU, in the order started.

  std::vector<std::string> Rules() const;  // The distinct ids of its findings, sorted.
  double Milliseconds() const;
  // What the first process did between the marks of the timed pass.
  Log TimedPass() const;
};

// The setting that preloads the library in ET_STANDIN_LIBRARY.
std::string PreloadStandIns();

// `settings` are those of the stand-ins, or any other NAME=VALUE.
StandInRun OnStandIns(Words command, const Words& settings = {});
// With one warm-up pass, and one that is timed.
StandInRun ReplayOnStandIns(const std::filesystem::path& trace, const Words& flags = {},
                            const Words& settings = {});
StandInRun CertifyOnStandIns(const std::filesystem::path& trace, const Words& flags = {},
                             const Words& settings = {});

// The calls of these kinds, with streams and events numbered as they first appear: "kernel s0,
// record s0 e0, wait s1 e0, nccl s1".
std::string OrderOf(const Log& log, const Words& kinds);
std::int64_t CountCalls(const Log& log, std::string_view kind, std::string_view part = "");

std::filesystem::path StandInJob(const std::string& name);
// Every rank has the same trace.
TemporaryFolder WriteJob(const TraceBuilder& trace, int ranks = 1);

}  // namespace et
