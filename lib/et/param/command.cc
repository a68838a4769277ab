#include "et/param/command.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "et/base/json.h"
#include "et/base/text.h"
#include "et/param/outputs.h"
#include "et/paths/content.h"
#include "et/report/json_values.h"

namespace et {
namespace {

constexpr const char* kSkipped = "skip nodes";
constexpr const char* kModules = "import modules";

namespace fs = std::filesystem;

class Interpreter {
 public:
  Interpreter(const GivenFlags& given, ReplayCommand& command)
      : given_(given), command_(command), request_(command.request) {}

  Status Run() {
    for (const auto step :
         {&Interpreter::SettlePath, &Interpreter::SettleDevice, &Interpreter::SettleMode,
          &Interpreter::SettleCalls, &Interpreter::SettleStore, &Interpreter::SettleOutputs,
          &Interpreter::SettleConfig}) {
      if (Status settled = (this->*step)(); !settled.ok()) return settled;
    }
    return SettleBackend(request_);
  }

 private:
  bool is_comm_replay() const { return command_.front == Front::kCommReplay; }
  bool Has(const std::string& flag) const { return given_.contains(flag); }
  std::string Text(const std::string& flag) const { return Has(flag) ? given_.at(flag) : ""; }
  // Some of PARAM's switches take an optional 0 or 1.
  bool IsOn(const std::string& flag) const { return Has(flag) && Text(flag) != "0"; }

  Status SettlePath() {
    const std::string given = Text(Has("--trace-path") ? "--trace-path" : "--input");
    if (given.empty() && !is_comm_replay()) {
      return UsageError("--input or --trace-path is required; see --help");
    }
    if (Has("--trace-path") && Has("--input")) {
      command_.notices.emplace_back("--input has no effect: --trace-path is given");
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
    if (request_.processes && !request_.shrinks && !request_.shares_trace) {
      return UsageError("--ranks needs --auto-shrink or --use-one-trace");
    }
    return Ok();
  }

  Status SettleDevice() {
    if (command_.gpu >= 0 || Text("--device") == "cuda") {
      request_.device.kind = DeviceRequest::Kind::kGpu;
    }
    if (Has("--cpu") || Text("--device") == "cpu") {
      if (request_.device.kind == DeviceRequest::Kind::kGpu) {
        return UsageError("both the CPU and a GPU are asked for; ask for one of the two");
      }
      request_.device.kind = DeviceRequest::Kind::kCpu;
    }
    if (command_.gpu >= 0) request_.device.gpu = command_.gpu;
    return Ok();
  }

  Status SettleMode() {
    PlanOptions& plan = request_.job.plan;
    request_.edits.evens_splits = Text("--rebalance-policy") == "equal";
    // Operators keep their recorded shapes, so resized collectives must be replayed without them.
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
    request_.checks_results = IsOn("--check-results");
    request_.verifies = request_.verifies || request_.checks_results;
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
    if (Has("--master-ip")) command_.overrides["MASTER_ADDR"] = Text("--master-ip");
    if (Has("--master-port")) command_.overrides["MASTER_PORT"] = Text("--master-port");
    const std::string method = Text("--init-method");
    std::smatch address;
    if (std::regex_match(method, address, std::regex(R"(tcp://\[?(.+?)\]?:(\d+))"))) {
      command_.overrides["MASTER_ADDR"] = address[1];
      command_.overrides["MASTER_PORT"] = address[2];
    } else if (!IsOneOf(method, {"", "env://"})) {
      return UsageError(
          "--init-method must be env:// or tcp://HOST:PORT, since ranks meet in a TCP store");
    }
    return Ok();
  }

  Status SettleOutputs() {
    ReplayOutputs& report = command_.report;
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
      if (command_.profile.first_pass >= request_.iterations) {
        return UsageError("--profiler-num-replays-start must be below the number of timed passes");
      }
      if (is_comm_replay()) command_.profile.passes = command_.profile.passes.value_or(5);
      command_.profile.folder = folder / "profiler_trace";
      command_.profile.gzips = !is_comm_replay();
      request_.profile = command_.profile;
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
    command_.report.typed_skips = request_.job.plan.skipped;
    const std::string file = Text("--replay-config");
    if (file.empty()) return Ok();
    if (Has("--update-replay-config")) command_.report.config_to_update = file;
    if (Has("--update-replay-config") && !fs::exists(file)) return Ok();
    const Result<std::string> text = ReadTextFile(file);
    if (!text.ok()) return text.error();
    const Result<ReplayConfig> config = ParseReplayConfig(*text);
    if (!config.ok()) return UsageError(file + ": " + config.error().message);
    std::ranges::copy(config->skipped, std::back_inserter(request_.job.plan.skipped));
    std::ranges::copy(config->modules, std::back_inserter(request_.job.plan.modules));
    return Ok();
  }

  const GivenFlags& given_;
  ReplayCommand& command_;
  ReplayRequest& request_;
};

}  // namespace

Result<ReplayConfig> ParseReplayConfig(std::string_view text) {
  const Result<Json> parsed = ParseJson<Json>(text);
  if (!parsed.ok()) return parsed.error();
  const Json& json = *parsed;
  if (!json.contains(kSkipped) || !json[kSkipped].is_object()) {
    return UsageError(
        R"(it needs "skip nodes", an object that gives each operator's name a reason)");
  }
  const Json modules = json.value(kModules, Json::array());
  if (!modules.is_array() ||
      !std::ranges::all_of(modules, [](const Json& name) { return name.is_string(); })) {
    return UsageError(R"("import modules" must be a list of names)");
  }
  ReplayConfig config{.modules = modules.get<std::vector<std::string>>()};
  for (const auto& entry : json[kSkipped].items()) config.skipped.push_back(entry.key());
  return config;
}

std::string WithStandInsSkipped(std::string_view text, const Findings& findings) {
  Json json = Json::parse(text);
  for (const Finding& finding : findings) {
    if (finding.rule == Rule::kStoodIn) json[kSkipped].emplace(finding.subject, finding.message);
  }
  return json.dump(4, ' ', false, Json::error_handler_t::replace) + "\n";
}

ReplayCommand DefaultCommand(Front front) {
  ReplayCommand command{.front = front};
  ReplayRequest& request = command.request;
  if (front == Front::kCommReplay) {
    request.job.plan.mode = Mode::kComm;
    request.warmup_iterations = 2;
    request.iterations = 5;
  } else {
    request.job.plan.step.kind = StepChoice::Kind::kFirstWhole;
  }
  return command;
}

Status InterpretFlags(const GivenFlags& given, ReplayCommand& command) {
  return Interpreter(given, command).Run();
}

void FitToLauncher(const std::optional<Identity>& identity, ReplayCommand& command) {
  if (!identity && !command.overrides.empty()) {
    command.notices.emplace_back(
        "the store's address has no effect: ranks started here meet on a free loopback port");
  }
  // Given a single file, PARAM's comm_replay replays it on every rank.
  if (command.front == Front::kCommReplay && identity && identity->world_size > 1 &&
      fs::is_regular_file(command.request.path)) {
    command.request.shares_trace = true;
  }
}

}  // namespace et
