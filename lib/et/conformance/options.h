#pragma once

#include "et/conformance/certificate.h"
#include "et/conformance/expected_failures.h"
#include "et/driver/request.h"

namespace et {

struct ConformanceOptions {
  Level level = Level::kReplay;
  bool is_strict = false;
  std::vector<ExpectedFailure> expected_failures;
  bool shares_expected_failures = false;  // The list serves several jobs.
  std::int64_t available_memory = 0;      // Bytes of host memory.
  std::optional<Baseline> baseline;
  std::string baseline_file;
  Tolerances tolerances;
  bool is_timed = false;  // --gate-time, which needs level replay.
  bool draws_charts = false;
  std::optional<Machine> machine;  // For the charts' estimate.
  std::string other_replayer;      // A shell command to check in place of et_replay.
  // How the job is read and where it runs. The checks choose the path, the mode and the passes.
  ReplayRequest replay;
};

}  // namespace et
