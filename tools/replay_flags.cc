#include "replay_flags.h"

#include "command_line.h"
#include "et/base/limits.h"

namespace et {

std::optional<int> ParseReplayFlags(int argc, char** argv, ReplayFlags& flags) {
  constexpr int kMostPasses = 1'000'000'000;
  ReplayRequest& request = flags.request;
  request.job.plan.step.kind = StepChoice::Kind::kFirstWhole;
  CLI::App app("Replays the compute and communication of PyTorch execution traces.", "et_replay");
  CLI::Option* const file = app.add_option("--input", request.path, "One trace")->type_name("FILE");
  app.add_option("--trace-path,--trace_path", request.path, "A folder with a trace for each rank")
      ->type_name("DIR")
      ->excludes(file);
  AddPlanFlags(app, request.job.plan);
  app.add_option("--warmup-iter", request.warmup_iterations, "Untimed passes; by default 5")
      ->check(CLI::Range(0, kMostPasses).description(""))
      ->type_name("N");
  app.add_option("--iter", request.iterations, "Timed passes; by default 10")
      ->check(CLI::Range(1, kMostPasses).description(""))
      ->type_name("N");
  app.add_option("--seed", request.seed, "The seed of all generated data; by default 0")
      ->type_name("N");
  app.add_option("--load-library", request.libraries,
                 "Load a library of custom operators; may be repeated")
      ->allow_extra_args(false)
      ->type_name("FILE");
  AddJobFlags(app, request.job);
  CLI::Option* const emulates =
      app.add_flag("--emulate-peers", "Run the one rank alone, sending nothing; --rank implies it");
  CLI::Option* const shrinks =
      app.add_flag("--auto-shrink", request.shrinks,
                   "Replay the communication on fewer ranks: the launcher's, or --ranks")
          ->excludes("--rank")
          ->excludes(emulates);
  app.add_option("--ranks", flags.shrunk_ranks,
                 "With --auto-shrink and no launcher, how many; by default 2")
      ->check(CLI::Range(1, kMaxRanks).description(""))
      ->type_name("N")
      ->needs(shrinks);
  app.add_flag("--local", flags.ignores_launcher,
               "Start the ranks here, even inside a launcher's shell");
  AddTimeoutFlag(app, flags.timeout);
  app.add_flag("--salvage", request.job.salvages,
               "Replay the whole nodes of a file that is cut off");
  std::filesystem::path output_folder;
  CLI::Option* const output =
      app.add_option("--output-path", output_folder, "Where --et writes")->type_name("DIR");
  CLI::Option* const records =
      app.add_flag("--et", "Record the first timed pass as DIR/replay_et/rank-N.json")
          ->needs(output);
  // How et_conformance drives this program.
  app.add_flag("--verify", request.verifies)->group("");
  app.add_flag("--probe", flags.probes)->group("");
  app.add_option("--results", flags.results_file)->group("");
  app.footer(
      "Example: et_replay --trace-path fixtures/ddp_2r --iter 20\n"
      "Under srun, torchrun or mpirun each process is one rank. Otherwise the ranks are started "
      "here.");
  if (const auto status = ParseFlags(app, argc, argv)) return status;

  if (request.path.empty()) {
    return Fail(UsageError("--input or --trace-path is required; see --help"));
  }
  if (emulates->count() > 0 && !request.job.rank && std::filesystem::is_directory(request.path)) {
    return Fail(UsageError("--emulate-peers needs --rank to pick one of a folder's traces"));
  }
  if (request.shrinks) {
    // Compute has the shapes of the recorded world, so it cannot feed smaller collectives.
    if (app.count("--replay-mode") + app.count("--compute") > 0 &&
        request.job.plan.mode != Mode::kComm) {
      return Fail(
          UsageError("--auto-shrink replays communication alone; use -m comm, or --rank N "
                     "--emulate-peers for compute"));
    }
    request.job.plan.mode = Mode::kComm;
  }
  if (records->count() > 0) request.record_into = output_folder;
  return std::nullopt;
}

}  // namespace et
