#include "et/compare/replay_comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include "et/ops/kernel.h"
#include "et/plan/kernels.h"
#include "et/plan/touches.h"

namespace et {
namespace {

// An operator's name with the dtypes and shapes of its inputs and first result. It leaves out
// Python numbers, which a replayer may pass in another way, and result shapes that depend on data.
std::string OperatorKey(const Node& node) {
  std::string inputs;
  ForEachTensor(node.inputs, [&](const RecordedTensor& input) {
    if (input.is_defined() && !LooksLikeNumber(input)) {
      inputs += (inputs.empty() ? "" : ", ") + ToText(input);
    }
  });
  const RecordedTensor* const result = HasDataDependentShape(node) ? nullptr : FirstResult(node);
  const bool has_result = result != nullptr && result->is_defined();
  return fmt::format("{}({}){}", node.name, inputs, has_result ? " -> " + ToText(*result) : "");
}

// Formats the bool, int and string arguments, which select behaviour. Floats count as mere data.
std::string FlagsOf(const Node& node) {
  std::string flags;
  for (std::size_t i = 0; i < std::min(node.inputs.size(), node.schema->arguments.size()); ++i) {
    const Parameter& parameter = node.schema->arguments[i];
    const std::string& type = parameter.base_type;
    if ((type == "bool" || type == "int" || type == "SymInt" || type == "str") &&
        !node.inputs[i].is(Value::Kind::kNone)) {
      flags +=
          fmt::format("{}{}={}", flags.empty() ? "" : ", ", parameter.name, ToText(node.inputs[i]));
    }
  }
  return flags;
}

// A key to match an operator with its equivalent on another device: `name` and the first tensor.
std::string TranslationKey(std::string_view name, const Node& node) {
  const TensorList inputs = TensorsOf(node.inputs);
  return fmt::format("{} of {}", name, inputs.empty() ? "" : ToText(*inputs.front()));
}

bool DoesWork(const Plan& plan, NodeIndex index) {
  const Node& node = plan.nodes()[index];
  return node.schema != nullptr && (KernelOf(node) || CountFlops(*plan.program, index) > 0);
}

bool IsWorkStep(const Plan& plan, const Step& step) {
  return step.call == kNone && DoesWork(plan, step.node);
}

class OperatorMatcher {
 public:
  OperatorMatcher(const Plan& job, const Plan& replay)
      : job_(job), replay_(replay), is_taken_(replay.steps.size()) {
    for (StepIndex index = 0; index < std::ssize(replay.steps); ++index) {
      const Step& step = replay.steps[index];
      if (!IsWorkStep(replay, step)) continue;
      const Node& node = replay.NodeOf(step);
      keys_[index] = OperatorKey(node);
      steps_[keys_[index]].push_back(index);
      steps_[keys_[index] + " with " + FlagsOf(node)].push_back(index);
      steps_[TranslationKey(node.name, node)].push_back(index);
    }
  }

  ReplayedOperators Match() && {
    std::vector<NodeIndex> left;
    for (const Step& step : job_.steps) {
      OperatorNames& names = result_.names_in_job.emplace_back();
      if (!IsWorkStep(job_, step)) continue;
      names.insert(job_.NodeOf(step).name);
      left.push_back(step.node);
    }
    CountPasses(left);
    const std::vector<NodeIndex> once = left;
    for (std::int64_t pass = 1; pass < result_.passes; ++pass) {
      left.insert(left.end(), once.begin(), once.end());
    }
    // Try strict matches first, so that a loose match cannot take another operator's exact one.
    for (const auto take : {&OperatorMatcher::TakeSame, &OperatorMatcher::TakeWithOtherFlags,
                            &OperatorMatcher::TakeTranslation, &OperatorMatcher::TakeInnerCalls}) {
      std::erase_if(left, [&](NodeIndex node) { return (this->*take)(sought_ = node); });
    }
    TakeFromWrappers(left);
    result_.names_in_replay.resize(replay_.steps.size());
    for (const auto& [index, key] : keys_) result_.names_in_replay[index] = taken_for_[key];
    Report(left);
    return std::move(result_);
  }

 private:
  const Node& NodeAt(NodeIndex node) const { return job_.nodes()[node]; }

  // Estimates how often the replay repeats the job: the median, over operators, of replay count /
  // job count. Fills and copies are left out, because a replayer also uses them to make its data.
  void CountPasses(const std::vector<NodeIndex>& nodes) {
    std::map<std::string, std::int64_t> counts;
    for (const NodeIndex node : nodes) {
      if (!OnlyMakesOrCopiesData(NodeAt(node))) ++counts[OperatorKey(NodeAt(node))];
    }
    std::vector<std::int64_t> ratios;
    for (const auto& [key, count] : counts) {
      if (const auto found = steps_.find(key); found != steps_.end()) {
        ratios.push_back(std::ssize(found->second) / count);
      }
    }
    std::ranges::sort(ratios);
    if (!ratios.empty()) {
      result_.passes = std::max<std::int64_t>(ratios[(ratios.size() - 1) / 2], 1);
    }
  }

  // Matches `sought_` with the first free step of the replay that has this key, if there is one.
  bool Take(const std::string& key) {
    const auto found = steps_.find(key);
    if (found == steps_.end()) return false;
    std::deque<StepIndex>& steps = found->second;
    while (!steps.empty() && is_taken_[steps.front()]) steps.pop_front();
    if (steps.empty()) return false;
    TakeStep(steps.front(), sought_);
    return true;
  }

  void TakeStep(StepIndex step, NodeIndex node) {
    is_taken_[step] = true;
    last_taken_ = step;
    taken_for_[keys_[step]].insert(NodeAt(node).name);
  }

  bool TakeSame(NodeIndex node) {
    return Take(OperatorKey(NodeAt(node)) + " with " + FlagsOf(NodeAt(node)));
  }

  bool TakeWithOtherFlags(NodeIndex index) {
    const Node& node = NodeAt(index);
    if (!Take(OperatorKey(node))) return false;
    // A replayer may make or copy data as it likes, and size arguments may depend on that data.
    if (OnlyMakesOrCopiesData(node) || HasDataDependentShape(node)) return true;
    altered_.insert(index);
    result_.findings.Add(
        Rule::kReplayerOperators, node.id,
        fmt::format("{} has {}, but in the replay {}", OperatorKey(node), FlagsOf(node),
                    FlagsOf(replay_.NodeOf(replay_.steps[last_taken_]))),
        std::string(node.name));
    return true;
  }

  bool TakeTranslation(NodeIndex index) {
    const Node& node = NodeAt(index);
    const OpInfo& info = InfoOf(node);
    const bool is_taken = std::ranges::any_of(
        std::array{info.on_cpu, info.on_cuda, info.without_python},
        [&](const Translation* as) { return as != nullptr && Take(TranslationKey(as->to, node)); });
    if (is_taken) ++result_.assumptions[Assumption::kEquivalent][std::string(node.name)];
    return is_taken;
  }

  bool TakeInnerCalls(NodeIndex node) {
    if (HasOwnKernel(NodeAt(node)) || job_.reasons.contains(node)) return false;
    bool has_any = false;
    for (const NodeIndex inner : job_.program->tree.children(node)) {
      if (!DoesWork(job_, inner)) continue;
      has_any = true;
      if (!Take(OperatorKey(NodeAt(inner))) && !TakeTranslation(inner) && !TakeInnerCalls(inner)) {
        return false;
      }
    }
    return has_any;
  }

  // Matches the operators in `left` with inner calls of the replay's unmatched steps, because a
  // replayer may call an operator through a wrapper.
  void TakeFromWrappers(std::vector<NodeIndex>& left) {
    if (left.empty()) return;
    std::multimap<std::string, StepIndex> inside;
    for (const auto& [index, key] : keys_) {
      const NodeIndex outer = replay_.steps[index].node;
      if (is_taken_[index] || HasOwnKernel(replay_.nodes()[outer])) continue;
      for (const NodeIndex inner : replay_.program->tree.descendants(outer)) {
        if (DoesWork(replay_, inner)) inside.emplace(OperatorKey(replay_.nodes()[inner]), index);
      }
    }
    std::erase_if(left, [&](NodeIndex node) {
      const auto found = inside.extract(OperatorKey(NodeAt(node)));
      if (found) TakeStep(found.mapped(), node);
      return !found.empty();
    });
  }

  // Returns the replay's unmatched steps by name. Those that only make or copy the replay's data go
  // to `data_steps_` instead.
  std::multimap<std::string_view, StepIndex> FindAdded() {
    std::vector<bool> is_computed(replay_.storages.size());
    std::vector<bool> reads_results(replay_.steps.size());
    for (std::size_t index = 0; index < replay_.steps.size(); ++index) {
      const Step& step = replay_.steps[index];
      ForEachTouch(step, [&](ValueIndex value, bool /*writes*/) {
        if (is_computed[replay_.StorageOf(value)]) reads_results[index] = true;
      });
      if (step.call != kNone || !keys_.contains(static_cast<StepIndex>(index))) continue;
      const bool computes = is_taken_[index] && !OnlyMakesOrCopiesData(replay_.NodeOf(step));
      for (const ValueIndex output : step.outputs) {
        if (output != kNone) is_computed[replay_.StorageOf(output)] = computes;
      }
    }
    std::multimap<std::string_view, StepIndex> added;
    std::vector<bool> is_needed(replay_.storages.size());
    for (auto index = static_cast<StepIndex>(replay_.steps.size()); index-- > 0;) {
      const Step& step = replay_.steps[index];
      const Node& node = replay_.NodeOf(step);
      bool feeds_the_job = is_taken_[index] || step.call != kNone;
      ForEachValue(step, [&](ValueIndex value) {
        feeds_the_job = feeds_the_job || is_needed[replay_.StorageOf(value)];
      });
      if (feeds_the_job) {
        ForEachTouch(step,
                     [&](ValueIndex value, bool) { is_needed[replay_.StorageOf(value)] = true; });
      }
      if (is_taken_[index] || !keys_.contains(index)) continue;
      if (OnlyMakesOrCopiesData(node) || (feeds_the_job && !reads_results[index] &&
                                          CountFlops(*replay_.program, step.node) == 0)) {
        data_steps_.emplace(node.name, index);
      } else {
        added.emplace(node.name, index);
      }
    }
    return added;
  }

  void Report(const std::vector<NodeIndex>& left) {
    std::multimap<std::string_view, StepIndex> added = FindAdded();
    Findings& findings = result_.findings;
    std::set<NodeIndex> unjudged;
    for (const auto& [node, reason] : job_.reasons) {
      if (!DoesWork(job_, node)) unjudged.insert(node);
    }
    for (const NodeIndex index : left) {
      const Node& node = NodeAt(index);
      if (node.is_added()) {
        unjudged.insert(index);
        continue;
      }
      auto other = added.extract(node.name);
      if (!other && !OnlyMakesOrCopiesData(node)) other = data_steps_.extract(node.name);
      findings.Add(Rule::kReplayerOperators, node.id,
                   other ? fmt::format("{} was reshaped: the replay has {}", OperatorKey(node),
                                       keys_[other.mapped()])
                         : OperatorKey(node) + " is lost: the replay lacks it",
                   std::string(node.name));
    }
    for (const NodeIndex index : unjudged) {
      findings.Add(
          Rule::kReplayerUnjudged, NodeAt(index).id,
          fmt::format("no trace shows whether the replayer did the work of {}", NodeAt(index).name),
          std::string(NodeAt(index).name));
    }
    result_.missed = std::ssize(std::set(left.begin(), left.end())) + std::ssize(altered_);
    // Extra operators in the replay may be doing the `unjudged` work, so do not report them.
    if (!unjudged.empty()) data_steps_.merge(added);
    for (const auto& [name, index] : added) {
      findings.Add(Rule::kReplayerOperators, std::nullopt,
                   keys_[index] + " was added: the job lacks it", "added " + std::string(name));
    }
    result_.added = std::ssize(added);
    for (const auto& [name, index] : data_steps_) {
      ++result_.assumptions[Assumption::kReplayersOwn][std::string(name)];
    }
  }

  const Plan& job_;
  const Plan& replay_;
  // The OperatorKey of each step of the replay that does work.
  std::map<StepIndex, std::string> keys_;
  // The replay's steps, each under its OperatorKey, that key with flags, and its TranslationKey.
  std::map<std::string, std::deque<StepIndex>> steps_;
  std::vector<bool> is_taken_;
  NodeIndex sought_ = kNoNode;  // The job's operator that is being matched.
  StepIndex last_taken_ = kNone;
  std::map<std::string, OperatorNames> taken_for_;  // Matched job operators, by the step's key.
  std::set<NodeIndex> altered_;  // The job's operators that were replayed with other flags.
  std::multimap<std::string_view, StepIndex> data_steps_;  // Steps that make the replayer's data.
  ReplayedOperators result_;
};

}  // namespace

bool OnlyMakesOrCopiesData(const Node& node) {
  const OpInfo& info = InfoOf(node);
  return OnlyInitialises(node) || info.overwrites_self || info.is_plain_copy ||
         info.elements == Elements::kCopied;
}

ReplayedOperators MatchOperators(const Plan& job, const Plan& replay) {
  return OperatorMatcher(job, replay).Match();
}

}  // namespace et
