#include "et/cost/job_profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <ranges>
#include <tuple>
#include <utility>

#include "et/base/byte_source.h"
#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/cost/signatures.h"
#include "et/ops/added_ops.h"
#include "et/ops/labels.h"
#include "et/paths/kineto_paths.h"
#include "et/plan/flops.h"
#include "et/plan/kernels.h"
#include "et/plan/plan.h"
#include "et/plan/touches.h"
#include "et/plan/wrappers.h"
#include "et/rules/rank_analysis.h"

namespace et {
namespace {

// Those of a graph, or else the node itself.
std::vector<NodeIndex> OperatorsIn(const Plan& plan, NodeIndex node) {
  if (!HoldsGraph(plan.trace().nodes[node])) return {node};
  const auto inner = plan.program->tree.children(node);
  return {inner.begin(), inner.end()};
}

Counts CountOperators(const Plan& plan) {
  Counts counts;
  for (std::size_t index = 0; index < plan.roles.size(); ++index) {
    const bool is_undescribed =
        plan.roles[index] == Role::kNothing && plan.classes[index] == NodeClass::kStoodIn;
    if (plan.roles[index] != Role::kOperator && !is_undescribed) continue;
    for (const NodeIndex counted : OperatorsIn(plan, static_cast<NodeIndex>(index))) {
      ++counts[ShapeSignature(plan.trace().nodes[counted])];
    }
  }
  return counts;
}

Counts FlopsByType(const Plan& plan) {
  Counts flops;
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::kOperator) continue;
    for (const NodeIndex op : OperatorsIn(plan, step.node)) {
      const std::int64_t own = CountFlops(*plan.program, op);
      if (own <= 0) continue;
      std::int64_t& sum = flops[std::string(Describe(ComputedIn(plan.trace().nodes[op])).name)];
      sum = SaturatingAdd(sum, own);
    }
  }
  return flops;
}

std::vector<std::int64_t> PeaksOfStretches(const std::vector<std::int64_t>& bytes) {
  constexpr std::size_t kMostPoints = 240;
  std::vector<std::int64_t> points(std::min(bytes.size(), kMostPoints));
  for (std::size_t step = 0; step < bytes.size(); ++step) {
    std::int64_t& point = points[step * points.size() / bytes.size()];
    point = std::max(point, bytes[step]);
  }
  return points;
}

// Release 1 knew less hidden work, and ran no copy for the backward pass. It counted twice a call
// that was passed on or renumbered. Its data switched work off, and it left padding unfilled.
// It timed the filling of stand-ins, and grew a storage to fit a broadcast view without strides.
void NoteRevisions(const Plan& plan, RankProfile& profile) {
  const RankProgram& program = *plan.program;
  const auto is_passed_on = [&](const RecordedCall& call) {
    const NodeIndex parent = program.tree.parent(call.outer);
    return parent != kNoNode && (IsModeDispatch(program.trace.nodes[parent]) ||
                                 IsSubclassDispatch(program.trace.nodes[parent]));
  };
  const auto is_recorded = [](const Node& node) { return node.standing == Standing::kRecorded; };
  auto in_file = program.trace.nodes | std::views::filter(std::not_fn(&Node::is_added));
  profile.has_revised_calls = std::ranges::any_of(program.comms.calls, is_passed_on) ||
                              !std::ranges::is_sorted(in_file, {}, &Node::id);
  profile.has_revised_sizes = plan.most_scratch_revised > plan.cost.peak_bytes / 100;
  profile.has_revised_steps = profile.has_revised_calls ||
                              !program.hidden_work.value.certain.empty() ||
                              !std::ranges::all_of(program.trace.nodes, is_recorded);
  for (NodeIndex index = 0; index < std::ssize(program.trace.nodes); ++index) {
    profile.has_sparse_products |= SparseShareOf(program, index).has_value();
  }
  for (const Step& step : plan.steps) {
    // Autograd's copies run inside other operators, and autocast's calls inside themselves.
    const NodeIndex parent = program.tree.parent(step.node);
    profile.has_revised_steps |=
        step.kind == Step::Kind::kOperator && parent != kNoNode &&
        (plan.roles[parent] == Role::kOperator || plan.classes[parent] == NodeClass::kCovered ||
         (program.trace.nodes[parent].name == plan.NodeOf(step).name &&
          !program.trace.nodes[parent].Argument("dtype").integer() &&
          plan.NodeOf(step).Argument("dtype").integer()));
    ForEachValue(step, [&](ValueIndex value) {
      const RecordedTensor& tensor = *plan.values[value].tensor;
      profile.has_revised_sizes |= !plan.values[value].is_flat && HasData(tensor) &&
                                   tensor.EndByte() > plan.storages[plan.StorageOf(value)].bytes;
    });
    profile.has_revised_data |= step.fills_output || step.kind == Step::Kind::kStandIn ||
                                std::ranges::any_of(step.needs, [](const InputNeed& input) {
                                  return !input.need.values.empty() ||
                                         input.need == DataNeed{DataNeed::Pattern::kNonZeroCount};
                                });
  }
}

RankProfile ProfileRank(const Plan& plan, const RankPaths& paths, const Machine& machine,
                        bool is_alone) {
  const std::optional<KinetoTimes> kineto = ReadOwnKineto(paths, plan.trace());
  const KinetoTimes* const times = kineto ? &*kineto : nullptr;
  const SourceFinder source_of(*plan.program, times);
  const Pricer pricer{machine.FiguresFor(is_alone), machine.is_gpu, RanOnGpu(plan)};
  RankProfile profile{
      .operators = std::make_shared<const Counts>(CountOperators(plan)),
      .work = std::make_shared<const WorkTable>(TabulateWork(plan, source_of)),
      .schedule = std::make_shared<const Schedule>(MakeSchedule(plan, pricer, source_of)),
      .facts = FindRankFacts(plan, times),
      .flops = FlopsByType(plan),
      .live_bytes = PeaksOfStretches(plan.live_bytes)};
  NoteRevisions(plan, profile);
  return profile;
}

// Most ranks do the same as another.
template <typename Part>
void ShareEqual(std::shared_ptr<const Part>& part,
                std::vector<std::shared_ptr<const Part>>& distinct) {
  const auto same =
      std::ranges::find_if(distinct, [&](const auto& other) { return *other == *part; });
  part = same != distinct.end() ? *same : distinct.emplace_back(part);
}

}  // namespace

std::optional<KinetoTimes> ReadOwnKineto(const RankPaths& paths, const Trace& trace) {
  if (!paths.kineto) return std::nullopt;
  const auto source = OpenFile(*paths.kineto);
  if (!source.ok()) return std::nullopt;
  Result<KinetoTimes> times = ReadKinetoTimes(**source, trace, paths.limits);
  if (!times.ok() || (times->pid != 0 && times->pid != trace.origin.pid)) return std::nullopt;
  return *std::move(times);
}

Result<ProfiledJob> ProfileJob(const std::filesystem::path& path, const JobOptions& options,
                               const ProgressCallback& on_progress, const ProfileRequest& request) {
  Result<JobPaths> paths = ChooseTraces(path, options);
  if (!paths.ok()) return paths.error();
  for (RankPaths& rank : paths->ranks) {
    if (!request.kineto) break;
    rank.kineto = FindKinetoTrace(*request.kineto, rank.rank.value_or(0));
    if (!rank.kineto) {
      return UsageError(fmt::format("{} has no Kineto trace of rank {}", request.kineto->string(),
                                    rank.rank.value_or(0)));
    }
  }
  return ProfileTraces(*paths, options, on_progress, request);
}

Result<ProfiledJob> ProfileTraces(const JobPaths& paths, const JobOptions& options,
                                  const ProgressCallback& on_progress,
                                  const ProfileRequest& request, const RankReader* read) {
  ProfiledJob job{.ranks = std::vector<RankProfile>(paths.ranks.size()),
                  .machine = request.machine.value_or(ReferenceMachine(/*is_gpu=*/false))};
  std::vector<std::shared_ptr<const Counts>> operators;
  std::vector<std::shared_ptr<const WorkTable>> tables;
  std::vector<std::shared_ptr<const Schedule>> schedules;
  std::mutex lock;
  const auto on_plan = [&](std::size_t index, const Plan& plan) {
    const Machine& machine = request.machine ? *request.machine : ReferenceMachine(RanOnGpu(plan));
    const bool is_alone = job.ranks.size() == 1 && LeastWorldSize(plan.comms.Pack()) == 1;
    RankProfile profile = ProfileRank(plan, paths.ranks[index], machine, is_alone);
    const std::scoped_lock held(lock);
    ShareEqual(profile.operators, operators);
    ShareEqual(profile.work, tables);
    ShareEqual(profile.schedule, schedules);
    if (machine.is_gpu && !job.machine.is_gpu) job.machine = machine;
    job.ranks[index] = std::move(profile);
  };
  Result<JobAnalysis> analysis = AnalyzeTraces(paths, options, on_progress, on_plan, read);
  if (!analysis.ok()) return analysis.error();
  job.analysis = *std::move(analysis);
  if (job.analysis.has_stand_ins()) {
    std::map<int, RankProfile> recorded;
    for (const RankSummary& rank : job.analysis.ranks) {
      if (!rank.like) recorded[rank.comms.rank] = std::move(job.ranks[recorded.size()]);
    }
    job.ranks.clear();
    for (const RankSummary& rank : job.analysis.ranks) {
      job.ranks.push_back(recorded.at(rank.like.value_or(rank.comms.rank)));
    }
  }
  return job;
}

Timeline Coarsen(Timeline timeline) {
  const auto end_of = [](const Span& span) { return span.start_us + span.duration_us; };
  double length = 0;
  for (const Span& span : timeline) length = std::max(length, end_of(span));
  const double shortest = length / 300;
  std::ranges::stable_sort(timeline, {},
                           [](const Span& span) { return std::tuple(span.kind, span.start_us); });
  Timeline coarse;
  std::int64_t joined = 0;
  for (Span& span : timeline) {
    if (coarse.empty() || coarse.back().kind != span.kind ||
        end_of(span) - coarse.back().start_us > shortest) {
      coarse.push_back(std::move(span));
      joined = 1;
      continue;
    }
    Span& last = coarse.back();
    last.duration_us = std::max(last.duration_us, end_of(span) - last.start_us);
    last.name = Counted(++joined, span.kind == Span::Kind::kOperator ? "operator" : "collective");
  }
  return coarse;
}

}  // namespace et
