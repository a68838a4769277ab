#include "replay_flags.h"

#include <fmt/format.h>

#include <iostream>

#include "command_line.h"
#include "et/backend/platform.h"
#include "et/base/files.h"
#include "et/base/limits.h"
#include "et/base/text.h"
#include "et/driver/wire.h"
#include "et/param/command.h"
#include "et/paths/content.h"

namespace et {
namespace {

constexpr int kMostPasses = 1'000'000'000;

class Parser {
 public:
  explicit Parser(ReplayCommand& command) : command_(command), request_(command.request) {
    app_.name(is_comm_replay() ? "comm_replay" : "et_replay");
    app_.description(
        is_comm_replay()
            ? "Replays the communication of PyTorch execution traces.\n\n"
              "Example: comm_replay --trace-path fixtures/ddp_2r --num-replays 20 --reuse-tensors"
            : "Replays the compute and communication of PyTorch execution traces.\n\n"
              "Example: et_replay --trace-path fixtures/ddp_2r --iter 20");
    app_.footer(
        "Under srun, torchrun or mpirun each process is one rank. Otherwise the ranks are started "
        "here. PARAM's other flags and older spellings are accepted too; see docs/from-param.md.");
    app_.option_defaults()->take_last();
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
        RespellFlags(std::span(arguments).subspan(1), known, !is_comm_replay(), command_.notices);
    if (!respelled.ok()) return Fail(respelled.error());
    std::vector<char*> words = {arguments.front().data()};
    for (std::string& word : *respelled) words.push_back(word.data());
    if (const auto status = ParseFlags(app_, static_cast<int>(words.size()), words.data())) {
      if (*status == kExitOk && std::ranges::count(*respelled, "--version") > 0) {
        std::cout << PlatformVersions() << '\n';
      }
      return status;
    }
    if (const Status meant = Interpret(); !meant.ok()) return Fail(meant.error());
    return std::nullopt;
  }

 private:
  bool is_comm_replay() const { return command_.front == Front::kCommReplay; }

  void Section(const std::string& name) { app_.option_defaults()->group(name); }
  CLI::Option* Option(const std::string& names, const std::string& type, const std::string& help) {
    return app_.add_option(names, help)->type_name(type);
  }
  CLI::Option* Choice(const std::string& names, const std::vector<std::string>& choices,
                      const std::string& help) {
    CLI::Option* const option = Option(names, CLI::detail::join(choices, "|"), help);
    if (!help.empty()) return option->check(CLI::IsMember(choices).description(""));
    // CLI11's errors leave out the name of a flag that --help does not show.
    return option->check([names, choices](const std::string& value) {
      if (std::ranges::count(choices, value) > 0) return std::string();
      return fmt::format("{} must be {}, not {}", names, CLI::detail::join(choices, " or "),
                         Printable(value));
    });
  }

  void AddMainFlags() {
    Option("--trace-path", "DIR", "A folder with a trace for each rank");
    Option("--input", "FILE", "One trace");
    AddNumberFlag(app_, "--warmup-iter", request_.warmup_iterations, 0, kMostPasses,
                  fmt::format("Untimed passes; by default {}", request_.warmup_iterations));
    AddNumberFlag(app_, "--iter,--num-replays", request_.iterations, 1, kMostPasses,
                  fmt::format("Timed passes; by default {}", request_.iterations));
    Choice("--pace", {"none", "recorded"},
           "Run at full speed (the default), or keep the job's own time between operators")
        ->each([this](const std::string& pace) { request_.keeps_pace = pace == "recorded"; });
    Option("--json", "FILE", "Write the measurements as JSON");
    app_.add_flag("--cpu")->description("Replay on the CPU with Gloo, even if there is a GPU");
    AddNumberFlag(app_, "--gpu", command_.gpu, -1, kMostGpus - 1,
                  "Replay on this GPU; by default, and with -1, the local rank's")
        ->excludes("--cpu");
    Section("What runs");
    AddPlanFlags(app_, request_.job.plan);
    AddOperatorFlags(app_, request_);
    app_.get_option("--skip")->take_all();
    Option("--replay-config", "FILE", "PARAM's JSON file of operators to skip");
    app_.add_flag("--update-replay-config")
        ->description("Add the operators that could not run to that file")
        ->needs("--replay-config");
    app_.add_flag("--tf32", request_.device.allows_tf32,
                  "Let float32 matrix products on a GPU use TF32");
    app_.add_flag("--salvage", request_.job.salvages,
                  "Replay what can be read of a file that is cut off or damaged");
    const auto read_expected = [this](const std::string& file) {
      command_.report.expected_failures =
          ValueOrParseError("--expect-failures", ReadExpectedFailures(file));
    };
    app_.add_option_function<std::string>("--expect-failures", read_expected,
                                          "Known findings of the replay, as for et_conformance")
        ->type_name("FILE");
  }

  void AddRankFlags() {
    Section("Ranks");
    AddJobFlags(app_, request_.job);
    app_.add_flag("--emulate-peers")
        ->description("Run the one rank alone, sending nothing; --rank implies it");
    app_.add_flag("--auto-shrink", request_.shrinks,
                  "Replay the communication on fewer ranks: the launcher's, or --ranks")
        ->excludes("--rank", "--emulate-peers");
    app_.add_flag("--use-one-trace", request_.shares_trace, "Every rank replays the same trace")
        ->excludes("--rank", "--emulate-peers");
    AddNumberFlag(app_, "--ranks", request_.processes, 1, kMaxRanks,
                  "How many ranks --auto-shrink (default 2) or --use-one-trace starts");
    app_.add_flag("--local", command_.ignores_launcher,
                  "Start the ranks here, even inside a launcher's shell");
    AddTimeoutFlag(app_, request_.timeout);
  }

  void AddOutputFlags() {
    Section("Outputs");
    Option("--output-path", "DIR", "The folder for each rank's latencies and the other outputs")
        ->expected(0, 1);
    Option("--output-ranks", "LIST", "The ranks whose latencies are written: 3, 0,2, 0:3 or all")
        ->needs("--output-path");
    app_.add_flag("--et")->description("Record the first timed pass as DIR/replay_et/rank-N.json");
    app_.add_flag("-p,--profile-replay")
        ->description("Record the timed passes with Kineto in DIR/profiler_trace");
    app_.add_flag("--profile-memory", request_.profiles_memory,
                  "List the nodes that allocate the most");
    AddKinetoFlag(app_, request_.job)
        ->description("The job's Kineto trace, or a folder of them, to compare times with");
    app_.add_option(
            "--write-machine", command_.machine_file,
            "Measure this machine for et_trace estimate, with --ranks ranks, and replay no trace")
        ->excludes("--trace-path", "--input")
        ->type_name("FILE");
    app_.add_flag("-d,--debug", command_.report.debugs,
                  "Print set-up times and percentiles of operator times");
  }

  void AddCommFlags() {
    Section("Collectives");
    app_.add_flag("--dry-run", command_.is_dry_run, "Print message sizes and run nothing");
    Option("--allow-ops", "LIST", "Run only these kinds, such as all_reduce,all_gather_base");
    AddNumberFlag(app_, "--max-msg-cnt", request_.edits.most_calls, 0, kMostPasses,
                  "Run only each rank's first N calls");
    Choice("-b,--blocking", {"0", "1"}, "Run each collective alone, between barriers")
        ->expected(0, 1)
        ->default_str("1");
    app_.add_flag("--reuse-tensors")
        ->description("Keep buffers between passes, as et_replay does by default");
    Choice("--rebalance-policy", {"", "equal"}, "Even out all-to-all splits");
    AddNumberFlag(app_, "--colls-per-batch", command_.report.calls_in_batch, -1, kMostPasses,
                  "Print the latency of batches of N calls");
    Choice("--check-results", {"0", "1"}, "Check each result against what the other ranks sent")
        ->expected(0, 1)
        ->default_str("1");
    Choice("--data-accuracy-mode", {"save", "check"},
           "Save inputs and results, or check against those saved");
    Option("--data-accuracy-savemodepath", "DIR", "The folder for --data-accuracy-mode");
  }

  void AddHiddenFlags() {
    Section("");
    Option("--data-accuracy-checkmodepath", "DIR", "");
    app_.add_option("--data-accuracy-rtol", request_.accuracy.relative_tolerance)
        ->check(CLI::NonNegativeNumber);
    app_.add_option("--data-accuracy-atol", request_.accuracy.absolute_tolerance)
        ->check(CLI::NonNegativeNumber);
    AddNumberFlag(app_, "--profiler-num-replays-start", command_.profile.first_pass, 0, kMostPasses,
                  "");
    AddNumberFlag(app_, "--profiler-num-replays", command_.profile.passes, 1, kMostPasses, "");
    Choice("--trace-type", {"et"}, "");
    Choice("--nw-stack", {"pytorch-dist"}, "");
    Choice("--device", {"cpu", "cuda"}, "");
    for (const char* const flag : {"--master-ip", "--master-port", "--init-method"}) {
      Option(flag, "", "");
    }
    Option("--request", "", "");  // A file with an encoded ReplayRequest, for --launcher.
    app_.add_flag("--verify", request_.verifies);
    app_.add_flag("--probe", request_.probes);
    app_.add_option("--results", request_.results_folder);
  }

  Status Interpret() {
    if (app_.count("--request") > 0) {
      const Result<std::string> bytes = ReadFile(app_["--request"]->results().back());
      const Result<ReplayRequest> request = bytes.ok() ? DecodeRequest(*bytes) : bytes.error();
      if (request.ok()) request_ = *request;
      return request.ok() ? Ok() : request.error();
    }
    if (command_.machine_file) {
      if (app_.count("--cpu") > 0) request_.device.kind = DeviceRequest::Kind::kCpu;
      if (command_.gpu >= 0) request_.device = {DeviceRequest::Kind::kGpu, command_.gpu};
      return CheckOutputPath(*command_.machine_file);
    }
    GivenFlags given;
    for (const CLI::Option* option : app_.parse_order()) {
      given["--" + option->get_lnames().front()] = option->results().back();
    }
    const Status apart =
        CheckFilesDiffer(app_, {"--json"}, {"--groups", "--replay-config", "--load-library"});
    return apart.ok() ? InterpretFlags(given, command_) : apart;
  }

  ReplayCommand& command_;
  ReplayRequest& request_;
  CLI::App app_;
};

}  // namespace

std::optional<int> ParseReplayFlags(std::vector<std::string> arguments, ReplayCommand& command) {
  return Parser(command).Parse(std::move(arguments));
}

}  // namespace et
