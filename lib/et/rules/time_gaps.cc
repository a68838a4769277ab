#include <fmt/format.h>

#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"
#include "et/rules/families.h"

namespace et {
namespace {

using enum WorkEvidence::Kind;

// Whether the code between the node's children is the job's own code, which a replay does not run.
bool HoldsOwnCode(const Plan& plan, NodeIndex index) {
  const Node& node = plan.nodes()[index];
  if (!IsLabel(node)) return plan.classes[index] == NodeClass::kExpanded;
  return MayBeCustomFunction(node) || IsBackwardRange(node) || IsAccumulateGrad(node) ||
         (IsOptimizerStep(node) && !IsStockOptimizerStep(node));
}

// For each node, whether a gap (CPU time in no operator) inside it is expected or already reported.
std::vector<bool> FindExplainedNodes(const Plan& plan) {
  const Program& program = *plan.program;
  std::vector<bool> is_explained(program.nodes.size());
  for (const NodeIndex index : program.tree.top_down()) {
    const NodeIndex parent = program.tree.parent(index);
    const Node& node = program.nodes[index];
    // A replayed operator reproduces its own time, and in a DataLoader the job only waits.
    is_explained[index] = (parent != kNoNode && is_explained[parent]) || IsDataLoaderRange(node) ||
                          plan.roles[index] == Role::kOperator || IsUnseenCode(node) ||
                          IsCompilation(node) ||
                          (node.standing == Standing::kDescribed && !IsCompiledFrame(node)) ||
                          plan.classes[index] == NodeClass::kStoodIn;
  }
  return is_explained;
}

// The total of the gaps within one function, within any module, or in the rest of the job.
struct GapSum {
  double us = 0;
  double longest_us = 0;
  NodeIndex node = kNoNode;  // `node` and `location` belong to the longest gap.
  const SourceLocation* location = nullptr;
};

// The work directly inside all Kineto ranges of one name, without that of nested ranges.
struct OwnWork {
  std::int64_t kernels = 0;
  double kernels_us = 0;
  std::string first_kernel;
  std::vector<double> longest_gaps_us;  // Each range's longest time outside nested ranges.
  double total_us = 0;
};

using IsOperator = std::function<bool(std::string_view)>;

// Walks one thread's ranges, which are sorted by start with outer ranges first. Calls `on_gap` with
// each interval outside operators and the innermost range around it; `on_gap` returns the length to
// count. Calls `on_end` with each range and its longest gap.
template <typename OnGap, typename OnEnd>
void ForEachGap(const std::vector<const KinetoRange*>& ranges, const IsOperator& is_operator,
                const OnGap& on_gap, const OnEnd& on_end) {
  constexpr double kForever = std::numeric_limits<double>::max();
  const KinetoRange outside{.duration_us = kForever};
  std::vector<std::pair<const KinetoRange*, double>> open = {{&outside, 0}};
  double now_us = 0;
  const auto advance = [&](double to_us) {
    while (!open.empty()) {
      auto& [range, longest_us] = open.back();
      const double end_us = range->end_us();
      longest_us = std::max(longest_us, on_gap(*range, now_us, std::min(to_us, end_us)));
      now_us = std::max(now_us, std::min(to_us, end_us));
      if (end_us > to_us) return;
      on_end(*range, longest_us);
      open.pop_back();
    }
  };
  for (const KinetoRange* range : ranges) {
    advance(range->start_us);
    if (is_operator(range->name)) {
      now_us = std::max(now_us, range->end_us());
    } else {
      open.emplace_back(range, 0);
    }
  }
  advance(kForever);
}

// Sums the work outside operators by the enclosing range's name, or "" if there is no such range.
std::map<std::string, OwnWork> FindOwnWork(const KinetoTrace& kineto, double begin_us,
                                           double end_us, const IsOperator& is_operator) {
  std::map<std::string, std::vector<const KinetoRange*>> threads;
  for (const KinetoRange& range : kineto.ranges) threads[range.thread].push_back(&range);
  std::map<std::string, OwnWork> work;
  const auto on_gap = [&](const std::string& thread, const KinetoRange& around, double from_us,
                          double to_us) {
    from_us = std::max(from_us, begin_us);
    to_us = std::min(to_us, end_us);
    if (from_us >= to_us) return 0.0;
    const auto launches = kineto.launches.find(thread);
    if (launches == kineto.launches.end()) return to_us - from_us;
    for (auto launch = launches->second.upper_bound(from_us);
         launch != launches->second.end() && launch->first < to_us; ++launch) {
      // NCCL launches a batch of collectives outside the ranges of its calls.
      const auto name = kineto.kernel_names.find(launch->second);
      if (name == kineto.kernel_names.end() || name->second.starts_with("nccl")) continue;
      OwnWork& own = work[around.name];
      if (own.kernels++ == 0) own.first_kernel = name->second;
      own.kernels_us += kineto.work_us.at(launch->second);
    }
    return to_us - from_us;
  };
  const auto on_end = [&](const KinetoRange& range, double longest_gap_us) {
    if (longest_gap_us == 0) return;
    work[range.name].longest_gaps_us.push_back(longest_gap_us);
    work[range.name].total_us += range.duration_us;
  };
  for (auto& [thread, ranges] : threads) {
    std::ranges::stable_sort(ranges, {}, [](const KinetoRange* range) {
      return std::pair(range->start_us, -range->duration_us);
    });
    ForEachGap(ranges, is_operator, std::bind_front(on_gap, thread), on_end);
  }
  return work;
}

// Returns the median gap times the number of calls, or 0 if that is under half of the calls' time.
// A hidden kernel leaves a gap in every call, while Python's own pauses are short or rare.
double RegularGapsUs(OwnWork& work) {
  std::vector<double>& gaps = work.longest_gaps_us;
  if (gaps.empty()) return 0;
  std::ranges::sort(gaps);
  const double usual_us = gaps[(gaps.size() - 1) / 2];
  const double all_us = usual_us * static_cast<double>(gaps.size());
  return usual_us >= noise::kPythonPauseUs && all_us >= work.total_us / 2 ? all_us : 0;
}

}  // namespace

std::vector<WorkEvidence> MeasureGaps(const Plan& plan) {
  const Program& program = *plan.program;
  const JobTimes& times = program.times;
  if (times.gaps.empty()) return {};
  const std::vector<bool> is_explained = FindExplainedNodes(plan);
  std::map<std::string, GapSum> sums;
  double total_us = 0;
  for (const auto& [us, index, place] : times.gaps) {
    if (index != kNoNode && (is_explained[index] || IsFsdpRange(program.nodes[index]) ||
                             plan.classes[index] == NodeClass::kNotSelected)) {
      continue;
    }
    const bool is_in_function = index != kNoNode && HoldsOwnCode(plan, index);
    const bool is_in_module = place != nullptr && place->is_in_module();
    if (us < noise::kPythonPauseUs && !is_in_function) continue;
    const char* const outside = is_in_module ? "a module" : "the job";
    GapSum& sum = sums[std::string(is_in_function ? program.nodes[index].name : outside)];
    sum.us += us;
    total_us += us;
    if (us > sum.longest_us) {
      sum = {sum.us, us, index, is_in_function ? program.Locate(index) : place};
    }
  }
  std::vector<WorkEvidence> evidence;
  for (const auto& [name, sum] : sums) {
    if (sum.longest_us < noise::kPythonPauseUs && sum.us < noise::kShortGapsUs) continue;
    WorkEvidence& sign = evidence.emplace_back(WorkEvidence{
        .kind = kGap,
        .subject = name,
        .message =
            fmt::format("{} computed for {:.1f} ms in no operator, of the {:.1f} ms recorded", name,
                        sum.us / 1000, times.noted_us / 1000),
        // Gaps count together, however many functions they are spread over.
        .amount = total_us / times.noted_us});
    if (sum.node != kNoNode) sign.node = program.nodes[sum.node].id;
    if (sum.location != nullptr) sign.source = *sum.location;
  }
  return evidence;
}

std::vector<WorkEvidence> MeasureProfiledWork(const Plan& plan) {
  const JobTimes& times = plan.program->times;
  if (!times.profiled) return {};
  std::unordered_set<std::string_view> operators;
  std::map<std::string_view, const Node*> others;
  for (std::size_t index = 0; index < plan.classes.size(); ++index) {
    const Node& node = plan.nodes()[index];
    const bool is_library_wrapper = plan.classes[index] == NodeClass::kExpanded &&
                                    !IsC10dOperator(node) && !IsFunctionalCollective(node);
    if (plan.classes[index] == NodeClass::kLabel || is_library_wrapper) {
      others.emplace(node.name, &node);
    } else {
      operators.insert(node.name);
    }
  }
  const double step_us = times.profiled->step_us;
  std::vector<WorkEvidence> evidence;
  for (auto& [name, work] : FindOwnWork(
           times.events, times.profiled_from_us, times.profiled_from_us + step_us,
           [&](std::string_view range) { return IsAten(range) || operators.contains(range); })) {
    const Node* const node = others.contains(name) ? others.at(name) : nullptr;
    const std::string who = name.empty() ? "the job" : name;
    WorkEvidence sign{.kind = kKernelsOutsideOperators, .subject = name};
    if (node != nullptr) sign.node = node->id;
    if (work.kernels > 0) {
      sign.message = fmt::format(
          "{} launched {} outside any operator, which took {:.3f} ms; the first is {}", who,
          Counted(work.kernels, "kernel"), work.kernels_us / 1000, work.first_kernel.substr(0, 80));
    } else if (times.events.work_us.empty() && plan.comms.collectives.empty() &&
               (node == nullptr || !IsDataLoaderRange(*node))) {
      // Gloo records no wait, so in a job with collectives a gap may be one.
      sign.kind = kGap;
      sign.amount = RegularGapsUs(work) / step_us;
      sign.message =
          fmt::format("{} spent {:.1f} ms at a stretch in no operator, of the {:.1f} ms recorded",
                      who, work.longest_gaps_us.back() / 1000, step_us / 1000);
    } else {
      continue;
    }
    evidence.push_back(std::move(sign));
  }
  return evidence;
}

}  // namespace et
