#include "et/chakra/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "et/base/files.h"
#include "et/chakra/deadlock.h"
#include "et/chakra/rank_file.h"
#include "et/rules/rank_analysis.h"

namespace et::chakra {
namespace {

// Nothing runs, but the compute is all there is to count.
struct CountsAll : OperatorCatalog {
  Support Check(const et::Node& /*node*/) override { return {}; }
};

RankFile Open(const RankPaths& paths, int world_size, const Result<Groups>& groups) {
  File file{.is_whole = false};
  if (const auto source = OpenFile(paths.trace); source.ok()) {
    file = Read(**source, paths.limits);
  } else {
    file.findings.Add(Rule::kUnreadableFile, std::nullopt, source.error().message);
  }
  return {std::move(file), {paths.rank.value_or(0), world_size, &groups, paths.limits}};
}

Result<RankAnalysis> Analyze(const RankFile& file, const PlanOptions& options) {
  const auto program = std::make_shared<const RankProgram>(file.ToTrace());
  CountsAll catalog;
  Result<Plan> plan = BuildPlan(program, options, catalog);
  if (!plan.ok()) return plan.error();
  file.AddTags(plan->comms);
  RankSummary summary{.schema = program->trace.schema,
                      .is_whole = program->trace.is_whole,
                      .findings = program->trace.findings,
                      .comms = plan->comms.Pack(),
                      .account = CountClasses(*plan),
                      .cost = plan->cost};
  return RankAnalysis{*std::move(plan), std::move(summary)};
}

// ASTRA-sim numbers the default group's calls by a count that those of other groups raise too.
void CheckDefaultGroup(JobAnalysis& job) {
  std::vector<int> first;
  for (const RankSummary& rank : job.ranks) {
    std::size_t turn = 0;
    int count = 0;
    for (const Collective& call : rank.comms.collectives) {
      if (IsTransfer(call.kind) || IsRooted(call.kind)) continue;
      ++count;
      if (call.group.name != "0") continue;
      if (turn == first.size()) first.push_back(count);
      if (first[turn++] == count) continue;
      return job.findings.Add(
          {.rule = Rule::kChakraLimitsSimulator,
           .place = {rank.comms.rank, call.node},
           .message =
               "ASTRA-sim hangs in the default group after ranks have issued different numbers "
               "of collectives; give all ranks a numbered group"});
    }
  }
}

// The matcher knows a group by its members, and the simulator by its number.
void CheckGroupNumbers(JobAnalysis& job, const JobMatch& match) {
  std::map<int, std::pair<int, std::string_view>> first_users;
  for (int rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const CallList& calls = job.ranks[rank].comms.collectives;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const Collective& call = calls.FormOf(i);
      if (IsTransfer(call.kind) || IsRooted(call.kind)) continue;
      const auto [other, name] =
          first_users.try_emplace(match.ranks[rank][i].group, rank, call.group.name).first->second;
      if (name == call.group.name) continue;
      return job.findings.Add(
          {.rule = Rule::kDeadlock,
           .place = {rank, calls.NodeOf(i)},
           .message =
               fmt::format("the simulator would deadlock: {} is in group {}, but in group {} "
                           "on rank {}",
                           ToText(call), call.group.name, name, other),
           .advice = "Give the call the same pg_name on all ranks."});
    }
  }
}

// The matcher takes a rank's calls in one order, but a file gives only what each depends on.
void JudgeAsSimulated(JobAnalysis& job, std::span<const std::vector<Gate>> gates) {
  const bool lacks_groups = job.findings.Has(Rule::kChakraGroup);
  Findings findings;
  for (const Finding& finding : job.findings) {
    const bool is_across_ranks = Describe(finding.rule).id.starts_with("MATCH-");
    if (finding.rule != Rule::kDeadlock && !(lacks_groups && is_across_ranks)) {
      findings.Add(finding);
    }
  }
  job.findings = findings;
  if (lacks_groups) job.match.reset();
  if (!job.match || job.is_partial || job.has_stand_ins() || findings.Has(Severity::kError)) return;
  CheckForDeadlock(job.Comms(), *job.match, gates, job.findings);
  CheckGroupNumbers(job, *job.match);
  CheckDefaultGroup(job);
  job.match->is_runnable = !job.findings.Has(Severity::kError);
}

int WorldSizeOf(const ChakraPaths& paths, const Groups& groups) {
  int size = paths.world_size;
  for (const auto& [number, members] : groups) {
    if (!members.empty()) size = std::max(size, std::ranges::max(members) + 1);
  }
  return size;
}

}  // namespace

Result<ProfiledJob> ReadJob(ChakraPaths paths, const JobOptions& options,
                            const ProgressCallback& on_progress, const ProfileRequest& request) {
  const Result<Groups> groups = FindGroupsBeside(paths.job.ranks.front().trace);
  const int world_size = groups.ok() ? WorldSizeOf(paths, *groups) : paths.world_size;
  const Result<JobPaths> chosen = ChooseAmong(std::move(paths.job), options);
  if (!chosen.ok()) return chosen.error();
  std::vector<std::vector<Gate>> gates(chosen->ranks.size());
  const RankReader read = [&](std::size_t index) {
    const RankFile file = Open(chosen->ranks[index], world_size, groups);
    gates[index] = file.gates();
    Result<RankAnalysis> analysis = Analyze(file, options.plan);
    if (analysis.ok()) analysis->summary.file = chosen->ranks[index].name;
    return analysis;
  };
  ProfileRequest on_gpus = request;
  if (!request.machine) on_gpus.machine = ReferenceMachine(/*is_gpu=*/true);
  Result<ProfiledJob> job = ProfileTraces(*chosen, options, on_progress, on_gpus, &read);
  if (job.ok() && options.plan.mode != Mode::kCompute) JudgeAsSimulated(job->analysis, gates);
  if (job.ok() && groups.ok() && groups->contains(0)) {
    job->analysis.findings.Add(Rule::kChakraLimitsSimulator, std::nullopt,
                               "the group file has a group 0, on which a build of ASTRA-sim with "
                               "assertions aborts");
  }
  return job;
}

Status WriteCallsAsTraces(const ChakraPaths& paths, const JobAnalysis& job,
                          const std::filesystem::path& folder) {
  std::vector<RankComms> untagged = job.Comms();
  for (RankComms& rank : untagged) {
    rank.collectives.EditEach([](Collective& call) { call.tag = 0; });
  }
  if (!job.is_partial && !MatchJob(untagged).is_runnable) {
    return UsageError(
        "the files' calls cannot be issued in turn, though the simulator can run them");
  }
  if (Status made = MakeWritableFolder(folder); !made.ok()) return made;
  const Result<Groups> groups = FindGroupsBeside(paths.job.ranks.front().trace);
  for (const RankPaths& rank : paths.job.ranks) {
    Status written = WriteAtomically(folder / fmt::format("rank-{}.json", rank.rank.value_or(0)),
                                     Open(rank, job.world_size, groups).CallsJson());
    if (!written.ok()) return written;
  }
  return Ok();
}

}  // namespace et::chakra
