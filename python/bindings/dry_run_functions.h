#pragma once

#include <nanobind/nanobind.h>

#include "et/record/job_host.h"

namespace et {

// Adds the functions of et/dry_run/dry_run.h to et_replay._recorder.
void DefineDryRun(nanobind::module_& module, JobHost& host);

}  // namespace et
