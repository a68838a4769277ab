#pragma once

#include <CLI/CLI.hpp>

#include <filesystem>
#include <string>

#include "et/cost/machine.h"
#include "et/job/job.h"

namespace et {

struct ExportFlags {
  std::filesystem::path path;
  std::filesystem::path output;
  std::string format;
  JobOptions job;
  std::optional<Machine> machine;
  bool measures = false;
};

CLI::App* AddExportCommand(CLI::App& app, ExportFlags& flags);

// Returns the exit status.
int RunExport(const ExportFlags& flags);

}  // namespace et
