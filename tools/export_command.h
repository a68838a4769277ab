#pragma once

#include <CLI/CLI.hpp>

#include <filesystem>
#include <string>

#include "et/cost/machine.h"
#include "et/rules/job_analysis.h"

namespace et {

// et_trace export.
class ExportCommand {
 public:
  explicit ExportCommand(CLI::App& app);
  ExportCommand(const ExportCommand&) = delete;
  ExportCommand& operator=(const ExportCommand&) = delete;
  ~ExportCommand() = default;

  bool is_chosen() const { return command_->parsed(); }
  int Run() const;

 private:
  int WriteChakra() const;
  int WriteTraces() const;

  CLI::App* command_;
  std::filesystem::path path_;
  std::filesystem::path output_;
  std::string format_;
  JobOptions job_;
  std::optional<Machine> machine_;
  bool measures_ = false;
};

}  // namespace et
