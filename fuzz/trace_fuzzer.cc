// A job through the whole static analysis. The input is its ranks' traces, with NULs between them.
#include <algorithm>
#include <array>
#include <random>
#include <string>

#include "et/builder/build_program.h"
#include "et/comm/edits.h"
#include "et/plan/plan.h"
#include "et/rules/job_analysis.h"
#include "fuzzing.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace et {
namespace {

// The size picks the options, so that every input stays a plain trace.
JobOptions OptionsFor(std::size_t size) {
  JobOptions options{.salvages = size % 2 == 0};
  if (size % 7 < 2) options.plan.mode = size % 7 == 0 ? Mode::kComm : Mode::kCompute;
  if (size % 5 == 0) options.plan.step.kind = StepChoice::Kind::kFirstWhole;
  if (size % 11 == 0) options.plan.subgraph = "t";
  if (size % 13 == 0) options.plan.skipped = {"aten::addmm", "aten::view"};
  options.plan.recycle_storages = size % 3 == 0;
  options.limits.ranks = 1 << 10;  // Larger jobs take no other path, only longer.
  return options;
}

void CheckPlan(const Plan& plan, std::int64_t nodes_in_file) {
  Require(CountClasses(plan).nodes.total() == nodes_in_file, "each node counts");
  std::vector<int> in_flight(plan.comms.collectives.size());
  for (const Step& step : plan.steps) {
    if (step.kind == Step::Kind::kCollective) ++in_flight.at(step.call);
    if (step.kind == Step::Kind::kWait) Require(in_flight.at(step.call)-- == 1, "waits follow");
  }
  Require(std::ranges::count(in_flight, 1) == 0, "each collective is waited for");
}

void Analyze(std::string_view text) {
  const JobOptions options = OptionsFor(text.size());
  JobPaths paths;
  std::vector<RankDigest> digests;
  for (const std::string_view file : SplitAt('\0', text)) {
    constexpr std::size_t kMostRanks = 8;
    if (digests.size() == kMostRanks) break;
    AssumedCatalog catalog;
    Trace trace = ParseTrace(std::string(file));
    const std::int64_t nodes = std::ssize(trace.nodes);
    Result<RankAnalysis> rank = AnalyzeRank(BuildProgram({std::move(trace)}), options, catalog);
    if (!rank.ok()) return;
    CheckPlan(rank->plan, nodes);
    std::unordered_set<std::string> seen;
    CheckPlan(ProbePlan(std::move(rank->plan), seen), nodes);
    paths.ranks.push_back({.rank = static_cast<int>(digests.size())});
    digests.push_back(std::move(rank->digest));
  }
  const Result<Job> job = CombineRanks(std::move(paths), std::move(digests), options);
  if (!job.ok()) return;
  Require(job->is_runnable() || !job->findings.empty(), "a job that cannot run has a finding");
  if (job->is_runnable() && job->ranks.size() > 1 && options.plan.mode != Mode::kCompute) {
    MatchJob(Shrink(job->Comms(), *job->match, job->world_size - 1).ranks);
  }
}

// The number or the string at or after `from`.
std::string_view FindScalar(std::string_view text, std::size_t from, bool is_number) {
  constexpr std::string_view kNumeric = "-0123456789";
  const std::size_t at = is_number ? text.find_first_of(kNumeric, from) : text.find(": \"", from);
  if (at == std::string_view::npos) return {};
  const std::size_t start = is_number ? text.find_last_not_of(kNumeric, at) + 1 : at + 3;
  const std::size_t end = is_number ? text.find_first_not_of(kNumeric, at) : text.find('"', start);
  return text.substr(start, end - start);
}

// Changing bytes mostly breaks the JSON. These edits keep it whole, and so reach the later stages.
void Edit(std::string& text, std::minstd_rand& random) {
  constexpr auto kNumbers = std::to_array<std::string_view>(
      {"0", "1", "2", "3", "-1", "-2", "4097", "2147483647", "-2147483648", "4294967296", "0.5",
       "4611686018427387904", "9223372036854775807", "-9223372036854775808", "[]", "null"});
  const auto anywhere = [&] { return random() % text.size(); };
  const auto kind = random() % 8;
  if (kind == 0) {  // The seeds have a node on each line.
    const std::size_t start = text.rfind('\n', anywhere()) + 1;
    const std::string line = text.substr(start, text.find('\n', start) + 1 - start);
    if (random() % 3 != 0) text.erase(start, line.size());
    if (random() % 3 != 0 && !text.empty()) text.insert(text.rfind('\n', anywhere()) + 1, line);
    return;
  }
  const bool is_number = kind > 2;
  const std::string_view old = FindScalar(text, anywhere(), is_number);
  const std::string other(kind > 5 ? kNumbers.at(random() % kNumbers.size())
                                   : FindScalar(text, anywhere(), is_number));
  if (!old.empty()) text.replace(old.data() - text.data(), old.size(), other);
}

}  // namespace
}  // namespace et

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  et::Analyze(et::AsText(data, size));
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 6 == 0) return LLVMFuzzerMutate(data, size, most);
  std::string text(et::AsText(data, size));
  et::Edit(text, random);
  return text.copy(reinterpret_cast<char*>(data), most);
}
