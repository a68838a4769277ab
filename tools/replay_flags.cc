#include "replay_flags.h"

#include <fmt/format.h>

#include <iostream>
#include <regex>

#include "command_line.h"
#include "et/backend/platform.h"
#include "et/base/files.h"
#include "et/base/limits.h"
#include "et/base/text.h"
#include "et/paths/content.h"
#include "et/report/param_report.h"
#include "et/results/replay_config.h"
#include "param_spellings.h"

namespace et {
namespace {

namespace fs = std::filesystem;

constexpr int kMostPasses = 1'000'000'000;

class Parser {
 public:
  explicit Parser(ReplayFlags& flags) : flags_(flags), request_(flags.request) {
    app_.name(is_comm_replay() ? "comm_replay" : "et_replay");
    app_.description(
        is_comm_replay()
            ? "Replays the communication of PyTorch execution traces.\n\n"
              "Example: comm_replay --trace-path fixtures/ddp_2r --num-replays 20 --reuse-tensors"
            : "Replays the compute and communication of PyTorch execution traces.\n\n"
              "Example: et_replay --trace-path fixtures/ddp_2r --iter 20");
    app_.footer(
        "Under srun, torchrun or mpirun each process is one rank. Otherwise the ranks are started "
        "here. "
        "PARAM's other flags and older spellings are accepted too; see docs/from-param.md.");
    app_.option_defaults()->take_last();
    request_.job.plan.step.kind = StepChoice::Kind::kFirstWhole;
    if (is_comm_replay()) {
      request_.job.plan = {.mode = Mode::kComm};
      request_.warmup_iterations = 2;
      request_.iterations = 5;
    }
    AddMainFlags();
    AddRankFlags();
    AddOutputFlags();
    AddCommFlags();
    AddHiddenFlags();
  }

  std::optional<int> Parse(std::vector<std::string> arguments) {
    std::vector<std::string> known = {"--version"};
    for (const CLI::Option* option : app_.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    auto respelled =
        RespellFlags(std::span(arguments).subspan(1), known, !is_comm_replay(), flags_.notices);
    if (!respelled.ok()) return Fail(respelled.error());
    std::vector<char*> words = {arguments.front().data()};
    for (std::string& word : *respelled) words.push_back(word.data());
    if (const auto status = ParseFlags(app_, static_cast<int>(words.size()), words.data())) {
      if (*status == kExitOk && std::ranges::count(*respelled, "--version") > 0) {
        std::cout << PlatformVersions() << '\n';
      }
      return status;
    }
    for (const auto step :
         {&Parser::SettlePath, &Parser::SettleDevice, &Parser::SettleMode, &Parser::SettleCalls,
          &Parser::SettleStore, &Parser::SettleOutputs, &Parser::SettleConfig}) {
      if (const Status settled = (this->*step)(); !settled.ok()) return Fail(settled.error());
    }
    return std::nullopt;
  }

 private:
  bool is_comm_replay() const { return flags_.front == Front::kCommReplay; }
  bool Has(const std::string& flag) const { return app_.count(flag) > 0; }
  std::string Text(const std::string& flag) const {
    return Has(flag) ? app_.get_option(flag)->results().back() : "";
  }
  // PARAM's switches once took 0 or 1.
  bool IsOn(const std::string& flag) const { return Has(flag) && Text(flag) != "0"; }

  void Section(const std::string& name) { app_.option_defaults()->group(name); }
  CLI::Option* Option(const std::string& names, const std::string& type, const std::string& help) {
    return app_.add_option(names, help)->type_name(type);
  }
  CLI::Option* Choice(const std::string& names, const std::vector<std::string>& choices,
                      const std::string& help) {
    return Option(names, CLI::detail::join(choices, "|"), help)
        ->check(CLI::IsMember(choices).description(""));
  }
  template <typename Target>
  CLI::Option* Number(const std::string& names, Target& target, int least, int most,
                      const std::string& help) {
    return app_.add_option(names, target, help)
        ->check(CLI::Range(least, most).description(""))
        ->type_name("N");
  }

  void AddMainFlags() {
    Option("--trace-path", "DIR", "A folder with a trace for each rank");
    Option("--input", "FILE", "One trace");
    Number("--warmup-iter", request_.warmup_iterations, 0, kMostPasses,
           fmt::format("Untimed passes; by default {}", request_.warmup_iterations));
    Number("--iter,--num-replays", request_.iterations, 1, kMostPasses,
           fmt::format("Timed passes; by default {}", request_.iterations));
    Option("--json", "FILE", "Write the measurements as JSON");
    app_.add_flag("--cpu", "Replay on the CPU with Gloo, even if there is a GPU");
    Number("--gpu", gpu_, -1, 1023, "Replay on this GPU; by default, and with -1, the local rank's")
        ->excludes("--cpu");
    Section("What runs");
    AddPlanFlags(app_, request_.job.plan);
    app_.add_option("--load-library", request_.libraries,
                    "Load a library of custom operators; may be repeated")
        ->allow_extra_args(false)
        ->take_all()
        ->type_name("FILE");
    app_.get_option("--skip")->take_all();
    Option("--replay-config", "FILE", "PARAM's JSON file of operators to skip");
    app_.add_flag("--update-replay-config", "Add the operators that could not run to that file")
        ->needs("--replay-config");
    app_.add_option("--seed", request_.seed, "The seed of all generated data; by default 0")
        ->type_name("N");
    app_.add_flag("--tf32", request_.device.allows_tf32,
                  "Let float32 matrix products on a GPU use TF32");
    app_.add_flag("--salvage", request_.job.salvages,
                  "Replay the whole nodes of a file that is cut off");
  }

  void AddRankFlags() {
    Section("Ranks");
    AddJobFlags(app_, request_.job);
    app_.add_flag("--emulate-peers", "Run the one rank alone, sending nothing; --rank implies it");
    app_.add_flag("--auto-shrink", request_.shrinks,
                  "Replay the communication on fewer ranks: the launcher's, or --ranks")
        ->excludes("--rank", "--emulate-peers");
    app_.add_flag("--use-one-trace", request_.shares_trace, "Every rank replays the same trace")
        ->excludes("--rank", "--emulate-peers");
    Number("--ranks", flags_.local_ranks, 1, kMaxRanks,
           "With those two and no launcher, how many; --auto-shrink's default is 2");
    app_.add_flag("--local", flags_.ignores_launcher,
                  "Start the ranks here, even inside a launcher's shell");
    AddTimeoutFlag(app_, flags_.timeout);
  }

  void AddOutputFlags() {
    Section("Outputs");
    Option("--output-path", "DIR", "The folder for these and for each rank's latencies")
        ->expected(0, 1);
    Option("--output-ranks", "LIST", "The ranks whose latencies are written: 3, 0,2, 0:3 or all")
        ->needs("--output-path");
    app_.add_flag("--et", "Record the first timed pass as DIR/replay_et/rank-N.json");
    app_.add_flag("-p,--profile-replay",
                  "Record the timed passes with Kineto in DIR/profiler_trace");
    app_.add_flag("--profile-memory", request_.profiles_memory,
                  "List the nodes that allocate the most");
    app_.add_option("--kineto", request_.kineto,
                    "The job's Kineto trace, or a folder of them, to compare times with")
        ->check(CLI::Validator(CLI::ExistingPath).description(""))
        ->type_name("PATH");
    app_.add_flag("-d,--debug", flags_.report.debugs,
                  "Print set-up times and percentiles of operator times");
  }

  void AddCommFlags() {
    Section("Collectives");
    app_.add_flag("--dry-run", flags_.is_dry_run, "Print message sizes and run nothing");
    Option("--allow-ops", "LIST", "Run only these kinds, such as all_reduce,all_gather_base");
    Number("--max-msg-cnt", request_.edits.most_calls, 0, kMostPasses,
           "Run only each rank's first N calls");
    Choice("-b,--blocking", {"0", "1"}, "Run each alone, between barriers")
        ->expected(0, 1)
        ->default_str("1");
    app_.add_flag("--reuse-tensors", "Keep buffers between passes, as et_replay does by default");
    Choice("--rebalance-policy", {"", "equal"}, "Even out all-to-all splits");
    Number("--colls-per-batch", flags_.report.calls_in_batch, -1, kMostPasses,
           "Print the latency of batches of N calls");
    Choice("--check-results", {"0", "1"}, "Check each result against what the other ranks sent")
        ->expected(0, 1)
        ->default_str("1");
    Choice("--data-accuracy-mode", {"save", "check"},
           "Save inputs and results, or check against those saved");
    Option("--data-accuracy-savemodepath", "DIR", "Where they are saved");
  }

  void AddHiddenFlags() {
    Section("");
    Option("--data-accuracy-checkmodepath", "DIR", "");
    app_.add_option("--data-accuracy-rtol", request_.accuracy.relative_tolerance)
        ->check(CLI::NonNegativeNumber);
    app_.add_option("--data-accuracy-atol", request_.accuracy.absolute_tolerance)
        ->check(CLI::NonNegativeNumber);
    Number("--profiler-num-replays-start", profile_.first_pass, 0, kMostPasses, "");
    Number("--profiler-num-replays", profile_.passes, 1, kMostPasses, "");
    Choice("--trace-type", {"et"}, "");
    Choice("--nw-stack", {"pytorch-dist"}, "");
    Choice("--backend", {"gloo", "nccl"}, "");
    Choice("--device", {"cpu", "cuda"}, "");
    for (const char* const flag : {"--master-ip", "--master-port", "--init-method"}) {
      Option(flag, "", "");
    }
    // How et_conformance drives this program.
    app_.add_flag("--verify", request_.verifies);
    app_.add_flag("--probe", flags_.probes);
    app_.add_option("--results", flags_.results_folder);
  }

  Status SettlePath() {
    const std::string given = Text(Has("--trace-path") ? "--trace-path" : "--input");
    if (given.empty() && !is_comm_replay()) {
      return UsageError("--input or --trace-path is required; see --help");
    }
    if (Has("--trace-path") && Has("--input")) {
      flags_.notices.emplace_back("--input has no effect: --trace-path is given");
    }
    request_.path = given.empty() ? "." : given;
    std::vector<std::string> candidates = SplitAtCommas(given);
    candidates.insert(candidates.begin(), request_.path);
    const auto found = std::ranges::find_if(candidates, [](const std::string& path) {
      std::error_code ignored;
      return fs::exists(path, ignored);
    });
    if (found != candidates.end()) {
      request_.path = *found;
    } else if (Contains(given, "://")) {
      return UsageError(given + " is a URL, and nothing is fetched; download the traces first");
    }
    if (Has("--emulate-peers") && !request_.job.rank && fs::is_directory(request_.path)) {
      return UsageError("--emulate-peers needs --rank to pick one of a folder's traces");
    }
    if (flags_.local_ranks && !request_.shrinks && !request_.shares_trace) {
      return UsageError("--ranks needs --auto-shrink or --use-one-trace");
    }
    return Ok();
  }

  Status SettleDevice() {
    const bool wants_cpu = Has("--cpu") || Text("--device") == "cpu" || Text("--backend") == "gloo";
    const bool wants_gpu = gpu_ >= 0 || Text("--device") == "cuda" || Text("--backend") == "nccl";
    if (wants_cpu && wants_gpu) {
      return UsageError("Gloo runs on the CPU and NCCL on a GPU; ask for one of the two");
    }
    if (wants_cpu || wants_gpu) {
      request_.device.kind = wants_cpu ? DeviceRequest::Kind::kCpu : DeviceRequest::Kind::kGpu;
    }
    if (gpu_ >= 0) request_.device.gpu = gpu_;
    return Ok();
  }

  Status SettleMode() {
    PlanOptions& plan = request_.job.plan;
    request_.edits.evens_splits = Text("--rebalance-policy") == "equal";
    // Compute has the shapes of the recorded job, so it cannot feed collectives of other sizes.
    if (request_.shrinks || request_.edits.evens_splits || is_comm_replay()) {
      if ((Has("--replay-mode") || Has("--compute")) && plan.mode != Mode::kComm) {
        return UsageError(
            fmt::format("{} replays communication alone; use -m comm, or et_replay --rank N "
                        "--emulate-peers for compute",
                        request_.shrinks   ? "--auto-shrink"
                        : is_comm_replay() ? "comm_replay"
                                           : "--rebalance-policy"));
      }
      plan.mode = Mode::kComm;
    }
    if (is_comm_replay() && !Has("--reuse-tensors")) plan.recycle_storages = true;
    return Ok();
  }

  Status SettleCalls() {
    request_.edits.blocks = IsOn("--blocking");
    flags_.report.checks_results = IsOn("--check-results");
    request_.verifies = request_.verifies || flags_.report.checks_results;
    if (IsOneOf(Text("--allow-ops"), {"", "all", "default", "*"})) return Ok();
    std::vector<CollectiveKind>& allowed = request_.edits.allowed.emplace();
    for (const std::string& name : SplitAtCommas(Text("--allow-ops"))) {
      const std::vector<CollectiveKind> kinds = KindsNamed(name);
      if (kinds.empty() && name != "wait") {
        return UsageError(
            fmt::format("--allow-ops: {} is not a collective; et_trace info lists a job's", name));
      }
      allowed.insert(allowed.end(), kinds.begin(), kinds.end());
    }
    return Ok();
  }

  Status SettleStore() {
    if (Has("--master-ip")) flags_.overrides["MASTER_ADDR"] = Text("--master-ip");
    if (Has("--master-port")) flags_.overrides["MASTER_PORT"] = Text("--master-port");
    const std::string method = Text("--init-method");
    std::smatch address;
    if (std::regex_match(method, address, std::regex(R"(tcp://\[?(.+?)\]?:(\d+))"))) {
      flags_.overrides["MASTER_ADDR"] = address[1];
      flags_.overrides["MASTER_PORT"] = address[2];
    } else if (!IsOneOf(method, {"", "env://"})) {
      return UsageError(
          "--init-method must be env:// or tcp://HOST:PORT, since ranks meet in a TCP store");
    }
    return Ok();
  }

  Status SettleOutputs() {
    if (Status apart = CheckFilesDiffer(app_, {"--json", "--groups", "--replay-config"});
        !apart.ok()) {
      return apart;
    }
    ReportFlags& report = flags_.report;
    if (Has("--json")) report.json = Text("--json");
    const fs::path folder = Text("--output-path").empty() ? "." : Text("--output-path");
    if (Has("--output-path")) report.folder = folder;
    if (Has("--output-ranks") || !is_comm_replay()) {
      const auto ranges = ParseRankRanges(Has("--output-ranks") ? Text("--output-ranks") : "all");
      if (!ranges) return UsageError("--output-ranks must be like 3, 0,2, 0:3 or all");
      report.output_ranks = *ranges;
    }
    if (Has("--et")) request_.record_into = folder;
    if (Has("--profile-replay")) {
      if (profile_.first_pass >= request_.iterations) {
        return UsageError("--profiler-num-replays-start must be below the number of timed passes");
      }
      if (is_comm_replay()) profile_.passes = profile_.passes.value_or(5);
      profile_.folder = folder / "profiler_trace";
      profile_.gzips = !is_comm_replay();
      request_.profile = profile_;
    }
    if (Has("--data-accuracy-mode")) {
      const fs::path saved = Has("--data-accuracy-savemodepath")
                                 ? fs::path(Text("--data-accuracy-savemodepath"))
                                 : fs::temp_directory_path() / "et_data_accuracy";
      const bool checks = Text("--data-accuracy-mode") == "check";
      (checks ? request_.accuracy.check_against : request_.accuracy.save_into) = saved;
      if (checks && Has("--data-accuracy-checkmodepath")) {
        request_.accuracy.save_into = Text("--data-accuracy-checkmodepath");
      }
    }
    return Ok();
  }

  Status SettleConfig() {
    flags_.report.typed_skips = request_.job.plan.skipped;
    const std::string file = Text("--replay-config");
    if (file.empty()) return Ok();
    if (Has("--update-replay-config")) flags_.report.config_to_update = file;
    if (Has("--update-replay-config") && !fs::exists(file)) return Ok();
    const Result<std::string> text = ReadTextFile(file);
    if (!text.ok()) return text.error();
    const Result<ReplayConfig> config = ParseReplayConfig(*text);
    if (!config.ok()) return UsageError(file + ": " + config.error().message);
    std::ranges::copy(config->skipped, std::back_inserter(request_.job.plan.skipped));
    for (const std::string& module : config->modules) {
      flags_.notices.push_back(fmt::format(
          "the Python module {} is not imported; give its library with --load-library", module));
    }
    return Ok();
  }

  ReplayFlags& flags_;
  ReplayRequest& request_;
  CLI::App app_;
  ProfileOptions profile_;
  int gpu_ = -1;
};

}  // namespace

std::optional<int> ParseReplayFlags(std::vector<std::string> arguments, ReplayFlags& flags) {
  return Parser(flags).Parse(std::move(arguments));
}

}  // namespace et
