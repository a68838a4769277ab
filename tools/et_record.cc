#include <fmt/format.h>

#include <filesystem>
#include <iostream>

#include "command_line.h"
#include "et/base/text.h"
#include "et/launch/recorded_job.h"
#include "python_command.h"

namespace et {
namespace {

std::string WhyNothing(const RecordRequest& request) {
  const std::string_view elsewhere =
      "Each rank needs PYTHONPATH and PYTHON_ET_RECORD, and no python -E, -I or -S.";
  if (request.is_hang_mode) {
    return fmt::format("no process called init_process_group. {}", elsewhere);
  }
  return fmt::format(
      "no process got past the {} to skip. Run the job for longer, or lower --skip. A step ends "
      "with a torch.optim optimizer's; without one, call et_replay.step(). {}",
      Counted(request.skip, "step"), elsewhere);
}

int Main(int argc, char** argv) {
  constexpr int kMostSteps = 1 << 30;
  RecordRequest request;
  CLI::App app("Runs a command, and records each rank that it starts with no change to its code.",
               "et_record");
  app.add_option("-o,--output", request.folder, "Where each rank writes its trace and notes")
      ->required()
      ->type_name("DIR");
  auto* const skip = app.add_option("--skip", request.skip,
                                    "Steps before the first that is recorded; by default 2")
                         ->check(CLI::Range(0, kMostSteps).description(""))
                         ->type_name("N");
  auto* const steps =
      app.add_option_function<std::string>(
             "--steps",
             [&](const std::string& text) {
               request.steps = ParseInteger<int>(text).value_or(0);
               if (text != "all" && (request.steps < 1 || request.steps > kMostSteps)) {
                 throw CLI::ValidationError("--steps",
                                            text + " is neither all nor a number from 1");
               }
             },
             "Steps to record; by default 1")
          ->type_name("N|all");
  auto* const integers =
      app.add_flag("--save-integers", request.saves_integers,
                   "Also save the contents of integer inputs, such as token ids");
  app.add_flag("--anonymize", request.anonymizes, "Leave out files, lines and the job's own names")
      ->excludes(integers);
  app.add_flag("--hang-mode", request.is_hang_mode,
               "Write no trace, and keep only the latest collectives, for as long as the job runs")
      ->excludes(skip, steps, integers);
  app.add_option("command", request.command, "The job, after --")->required()->type_name("");
  if (const auto status = ParseFlags(app, argc, argv)) return *status;

  const std::optional<std::filesystem::path> package = FindPythonPackage();
  if (!package) {
    return Fail(MachineError("this et_replay has no Python package; install it with pip"));
  }
  const Result<RecordedJob> job = RecordJob(request, *package / "_startup");
  if (!job.ok()) return Fail(job.error());
  std::cerr << "et_record: "
            << (job->ranks > 0 ? fmt::format("{} has {}", Printable(request.folder.string()),
                                             Counted(job->ranks, "rank"))
                               : "nothing was recorded: " + WhyNothing(request))
            << '\n';
  return job->status;
}

}  // namespace
}  // namespace et

int main(int argc, char** argv) {
  return et::GuardedMain([&] { return et::Main(argc, argv); });
}
