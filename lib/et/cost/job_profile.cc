#include "et/cost/job_profile.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <ranges>
#include <tuple>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/ops/added_ops.h"
#include "et/ops/labels.h"
#include "et/plan/flops.h"
#include "et/plan/plan.h"
#include "et/plan/touches.h"
#include "et/plan/wrappers.h"

namespace et {
namespace {

// Baselines store this text, so it borrows no wording that is free to change.
std::string TensorsText(std::span<const Value> values) {
  constexpr std::size_t kLongestList = 4;
  std::vector<std::string> parts;
  for (const Value& value : values) {
    TensorList tensors = TensorsOf(value);
    std::erase_if(tensors, [](const RecordedTensor* tensor) { return !tensor->is_defined(); });
    Counts elements;
    for (const RecordedTensor* tensor : tensors) {
      const std::string dtype(Describe(tensor->dtype()).name);
      if (tensors.size() > kLongestList) {
        elements[dtype] = SaturatingAdd(elements[dtype], tensor->numel());
      } else {
        parts.push_back(fmt::format("{}[{}]", dtype, fmt::join(tensor->shape(), ", ")));
      }
    }
    for (const auto& [dtype, count] : elements) {
      parts.push_back(fmt::format("{}[{} in a list of {}]", dtype, count, tensors.size()));
    }
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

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
      const Node& node = plan.trace().nodes[counted];
      const std::string results = TensorsText(node.outputs);
      ++counts[ValidUtf8(fmt::format("{}({}){}{}", node.name, TensorsText(node.inputs),
                                     results.empty() ? "" : " -> ", results))];
    }
  }
  return counts;
}

// Under autocast the inputs still have the wider type, so the result is asked first.
DType ComputedIn(const Node& node) {
  for (const std::span<const Value> side : {node.outputs, node.inputs}) {
    for (const RecordedTensor* tensor : TensorsOf(side)) {
      if (tensor->is_defined()) return tensor->dtype();
    }
  }
  return DType::kUnknown;
}

// A nominal accelerator, in microseconds. Only the proportions are meant to be read.
double OperatorTime(const Node& node, std::int64_t flops) {
  double bytes = 0;
  const auto add = [&](const RecordedTensor& tensor) {
    bytes += static_cast<double>(tensor.numel()) * static_cast<double>(tensor.layout->item_size);
  };
  ForEachTensor(node.inputs, add);
  ForEachTensor(node.outputs, add);
  const TensorList inputs = TensorsOf(node.inputs);
  const TensorList outputs = TensorsOf(node.outputs);
  const bool is_view = !inputs.empty() && !outputs.empty() && !node.name.ends_with('_') &&
                       inputs.front()->storage == outputs.front()->storage;
  return 5 + std::max({0.0, static_cast<double>(flops) / 1e8, is_view ? 0 : bytes / 1e6});
}

double CollectiveTime(const Collective& call) {
  return 20 + std::max(0.0, static_cast<double>(call.Bytes()) / 5e4);
}

void AddWork(const Plan& plan, RankProfile& profile) {
  Timeline timeline;
  std::vector<double> ends(plan.comms.collectives.size());
  double now = 0;
  double network_free = 0;
  for (const Step& step : plan.steps) {
    const Node& node = plan.NodeOf(step);
    if (step.call == kNone) {
      std::int64_t flops = 0;
      for (const NodeIndex op : OperatorsIn(plan, step.node)) {
        const std::int64_t own =
            step.kind == Step::Kind::kOperator ? CountFlops(*plan.program, op) : 0;
        if (own <= 0) continue;
        std::int64_t& sum =
            profile.flops[std::string(Describe(ComputedIn(plan.trace().nodes[op])).name)];
        sum = SaturatingAdd(sum, own);
        flops = SaturatingAdd(flops, own);
      }
      timeline.push_back(
          {Span::Kind::kOperator, node.id, std::string(node.name), now, OperatorTime(node, flops)});
      now += timeline.back().duration_us;
      continue;
    }
    const Collective& call = plan.comms.collectives[step.call];
    const std::string name(ToString(call.kind));
    double& end = ends[step.call];
    if (step.kind == Step::Kind::kCollective) {
      const double start = std::max(now, network_free);
      end = network_free = start + CollectiveTime(call);
      timeline.push_back({Span::Kind::kCollective, call.node, name, start, end - start});
    } else if (end > now) {
      timeline.push_back({Span::Kind::kExposed, call.node, name, now, end - now});
      now = end;
    }
  }
  profile.estimated_timeline = Coarsen(std::move(timeline));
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

}  // namespace

RankProfile ProfileRank(const Plan& plan) {
  RankProfile profile{.operators = std::make_shared<const Counts>(CountOperators(plan)),
                      .live_bytes = PeaksOfStretches(plan.live_bytes)};
  NoteRevisions(plan, profile);
  AddWork(plan, profile);
  return profile;
}

Result<ProfiledJob> ProfileJob(const std::filesystem::path& path, const JobOptions& options,
                               const ProgressCallback& on_progress) {
  std::vector<RankProfile> ranks;
  std::vector<std::shared_ptr<const Counts>> distinct;  // Most ranks run the same operators.
  std::mutex lock;
  const auto on_plan = [&](std::size_t index, const Plan& plan) {
    RankProfile profile = ProfileRank(plan);
    const std::scoped_lock held(lock);
    const auto same = std::ranges::find_if(
        distinct, [&](const auto& operators) { return *operators == *profile.operators; });
    profile.operators = same != distinct.end() ? *same : distinct.emplace_back(profile.operators);
    ranks.resize(std::max(ranks.size(), index + 1));
    ranks[index] = std::move(profile);
  };
  Result<JobAnalysis> analysis = AnalyzeJob(path, options, on_progress, on_plan);
  if (!analysis.ok()) return analysis.error();
  return ProfiledJob{*std::move(analysis), std::move(ranks)};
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
