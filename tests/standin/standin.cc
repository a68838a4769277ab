#include "standin/standin.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "et/base/text.h"
#include "et/launch/identity.h"

namespace et {
namespace {

namespace fs = std::filesystem;

Log ReadLog(const fs::path& file) {
  Log log;
  std::ifstream lines(file);
  for (LoggedCall call; lines >> call.kind; log.push_back(call)) {
    std::getline(lines, call.rest);
    std::istringstream words(call.rest);
    call.stream = call.rest.starts_with(" s") && words >> call.stream ? call.stream : "";
    call.rest.erase(0, call.stream.size() + (call.stream.empty() ? 1 : 2));
  }
  return log;
}

}  // namespace

std::string PreloadStandIns() {
  return "LD_PRELOAD=" + ProcessEnvironment().at("ET_STANDIN_LIBRARY");
}

StandInRun OnStandIns(Words command, const Words& settings) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  const fs::path report = folder.path() / "report.json";
  const fs::path logs = folder.path() / "logs";
  fs::create_directory(logs);
  command.insert(command.end(), {"--json", report});
  Words variables = {PreloadStandIns(), "ET_STANDIN_LOG=" + logs.string(),
                     "CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7"};
  variables.insert(variables.end(), settings.begin(), settings.end());
  StandInRun run{RunProgram(command, variables)};
  if (fs::exists(report)) run.json = ReadJson(report);
  std::map<int, fs::path> files;
  for (const fs::path& file : fs::directory_iterator(logs)) {
    files[std::stoi(file.filename())] = file;
  }
  for (const auto& [process, file] : files) run.logs.push_back(ReadLog(file));
  return run;
}

StandInRun ReplayOnStandIns(const fs::path& trace, const Words& flags, const Words& settings) {
  Words command = {"et_replay", "--trace-path", trace, "--warmup-iter", "1", "--iter", "1"};
  command.insert(command.end(), flags.begin(), flags.end());
  return OnStandIns(command, settings);
}

StandInRun CertifyOnStandIns(const fs::path& trace, const Words& flags, const Words& settings) {
  Words command = {"et_conformance", "--trace", trace};
  command.insert(command.end(), flags.begin(), flags.end());
  return OnStandIns(command, settings);
}

std::vector<std::string> StandInRun::Rules() const {
  std::set<std::string> rules;
  for (const nlohmann::json& finding : json.at("findings")) {
    if (finding.at("severity") != "warning") rules.insert(finding.at("rule"));
  }
  return {rules.begin(), rules.end()};
}

double StandInRun::Milliseconds() const { return json.at("iteration_ms").at("p50"); }

// The log's last mark ends a pass. Its first use ends the warm-up, and its second the timed pass.
Log StandInRun::TimedPass() const {
  const Log& log = logs.at(0);
  const auto is_mark = [](const LoggedCall& call) { return call.kind == "mark"; };
  const std::string stop = std::find_if(log.rbegin(), log.rend(), is_mark)->rest;
  const auto is_stop = [&](const LoggedCall& call) { return is_mark(call) && call.rest == stop; };
  const auto start = std::find_if(std::ranges::find_if(log, is_stop) + 1, log.end(), is_mark);
  return {start + 1, std::find_if(start, log.end(), is_stop)};
}

std::string OrderOf(const Log& log, const Words& kinds) {
  std::map<char, std::map<std::string, std::size_t>> numbers;
  const auto renamed = [&](const std::string& name) {
    auto& known = numbers[name.front()];
    return " " + name.substr(0, 1) +
           std::to_string(known.try_emplace(name, known.size()).first->second);
  };
  std::string text;
  for (const LoggedCall& call : log) {
    if (std::ranges::count(kinds, call.kind) == 0) continue;
    text += (text.empty() ? "" : ", ") + call.kind;
    if (!call.stream.empty()) text += renamed(call.stream);
    if (IsOneOf(call.kind, {"record", "mark", "wait"})) text += renamed(call.rest);
  }
  return text;
}

std::int64_t CountCalls(const Log& log, std::string_view kind, std::string_view part) {
  return std::ranges::count_if(
      log, [&](const LoggedCall& call) { return call.kind == kind && Contains(call.rest, part); });
}

fs::path StandInJob(const std::string& name) {
  return fs::path(ET_SOURCE_DIR) / "tests/standin/jobs" / name;
}

TemporaryFolder WriteJob(const TraceBuilder& trace, int ranks) {
  TemporaryFolder folder = *TemporaryFolder::Create();
  for (int rank = 0; rank < ranks; ++rank) {
    std::ofstream(folder.path() / ("rank-" + std::to_string(rank) + ".json")) << trace.Json();
  }
  return folder;
}

}  // namespace et
