#pragma once

#include "et/program/program.h"

namespace et {

// One rank's files as they were parsed.
struct RankRecords {
  Trace trace;
  std::optional<Notes> notes;  // They must be of the same run as the trace.
  std::optional<Result<KinetoTrace>> kineto;
  std::optional<std::filesystem::path> resources;  // The folder of saved data and Triton sources.
  std::string file;
  std::string kineto_file;
  bool prefers_kineto = false;  // For times, even where there are notes.
};

// Which of the job's own code may run.
struct CodeOptions {
  bool trusts_code = false;          // Triton sources among the resources.
  std::vector<std::string> modules;  // Their autograd functions are called again if they hide work.
  Limits limits;
};

// It cannot fail: what is wrong goes to the program's findings.
std::shared_ptr<const Program> BuildProgram(RankRecords records, const CodeOptions& options = {});

}  // namespace et
