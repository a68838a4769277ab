#include "et/compare/replayed_operators.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "et/ops/kernel.h"
#include "et/plan/flops.h"
#include "et/plan/touches.h"

namespace et {
namespace {

// A replayer may pass a Python number in another way, and gets other shapes from other data.
std::string FormOf(const Node& node) {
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

// The flags, whole numbers and texts that choose what an operator does. Factors are only data.
std::string ChoicesOf(const Node& node) {
  std::string choices;
  for (std::size_t i = 0; i < std::min(node.inputs.size(), node.schema->arguments.size()); ++i) {
    const Parameter& parameter = node.schema->arguments[i];
    const std::string& type = parameter.base_type;
    if ((type == "bool" || type == "int" || type == "SymInt" || type == "str") &&
        !node.inputs[i].is(Value::Kind::kNone)) {
      choices += fmt::format("{}{}={}", choices.empty() ? "" : ", ", parameter.name,
                             ToText(node.inputs[i]));
    }
  }
  return choices;
}

// What an operator shares with its translation for another device.
std::string TranslatedForm(std::string_view name, const Node& node) {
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
    for (const Step& step : job.steps) result_.is_work.push_back(IsWorkStep(job, step));
    for (StepIndex index = 0; index < std::ssize(replay.steps); ++index) {
      const Step& step = replay.steps[index];
      if (!IsWorkStep(replay, step)) continue;
      const Node& node = replay.NodeOf(step);
      forms_[index] = FormOf(node);
      steps_[forms_[index]].push_back(index);
      steps_[forms_[index] + " with " + ChoicesOf(node)].push_back(index);
      steps_[TranslatedForm(node.name, node)].push_back(index);
    }
  }

  ReplayedOperators Match() && {
    std::vector<NodeIndex> left;
    for (std::size_t index = 0; index < job_.steps.size(); ++index) {
      if (result_.is_work[index]) left.push_back(job_.steps[index].node);
    }
    CountPasses(left);
    const std::vector<NodeIndex> once = left;
    for (std::int64_t pass = 1; pass < result_.passes; ++pass) {
      left.insert(left.end(), once.begin(), once.end());
    }
    // In this order, so that no operator takes what is plainly another's.
    for (const auto take : {&OperatorMatcher::TakeSame, &OperatorMatcher::TakeWithOtherChoices,
                            &OperatorMatcher::TakeTranslation, &OperatorMatcher::TakeInnerCalls}) {
      std::erase_if(left, [&](NodeIndex node) { return (this->*take)(sought_ = node); });
    }
    TakeFromWrappers(left);
    result_.stands_for.resize(replay_.steps.size());
    for (const auto& [index, form] : forms_) result_.stands_for[index] = taken_for_[form];
    Report(left);
    return std::move(result_);
  }

 private:
  const Node& NodeAt(NodeIndex node) const { return job_.nodes()[node]; }

  // As often as most of the job's operators recur. Initialisers also make the replay's data.
  void CountPasses(const std::vector<NodeIndex>& nodes) {
    std::map<std::string, std::int64_t> counts;
    for (const NodeIndex node : nodes) {
      if (!IsPlumbing(NodeAt(node))) ++counts[FormOf(NodeAt(node))];
    }
    std::vector<std::int64_t> ratios;
    for (const auto& [form, count] : counts) {
      if (const auto found = steps_.find(form); found != steps_.end()) {
        ratios.push_back(std::ssize(found->second) / count);
      }
    }
    std::ranges::sort(ratios);
    if (!ratios.empty()) {
      result_.passes = std::max<std::int64_t>(ratios[(ratios.size() - 1) / 2], 1);
    }
  }

  bool Take(const std::string& form) {
    const auto found = steps_.find(form);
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
    taken_for_[forms_[step]].insert(NodeAt(node).name);
  }

  bool TakeSame(NodeIndex node) {
    return Take(FormOf(NodeAt(node)) + " with " + ChoicesOf(NodeAt(node)));
  }

  bool TakeWithOtherChoices(NodeIndex index) {
    const Node& node = NodeAt(index);
    if (!Take(FormOf(node))) return false;
    // How data is made or copied is the replayer's affair, and sizes may follow from it.
    if (IsPlumbing(node) || HasDataDependentShape(node)) return true;
    altered_.insert(index);
    result_.findings.Add(
        Rule::kReplayerOperators, node.id,
        fmt::format("{} has {}, but in the replay {}", FormOf(node), ChoicesOf(node),
                    ChoicesOf(replay_.NodeOf(replay_.steps[last_taken_]))),
        std::string(node.name));
    return true;
  }

  bool TakeTranslation(NodeIndex index) {
    const Node& node = NodeAt(index);
    const OpInfo& info = InfoOf(node);
    const bool is_taken = std::ranges::any_of(
        std::array{info.on_cpu, info.on_cuda, info.without_python},
        [&](const Translation* as) { return as != nullptr && Take(TranslatedForm(as->to, node)); });
    if (is_taken) ++result_.assumptions[Assumption::kEquivalent][std::string(node.name)];
    return is_taken;
  }

  bool TakeInnerCalls(NodeIndex node) {
    if (HasOwnKernel(NodeAt(node)) || job_.reasons.contains(node)) return false;
    bool has_any = false;
    for (const NodeIndex inner : job_.program->tree.children(node)) {
      if (!DoesWork(job_, inner)) continue;
      has_any = true;
      if (!Take(FormOf(NodeAt(inner))) && !TakeTranslation(inner) && !TakeInnerCalls(inner)) {
        return false;
      }
    }
    return has_any;
  }

  // The replayer may call an operator through another.
  void TakeFromWrappers(std::vector<NodeIndex>& left) {
    if (left.empty()) return;
    std::multimap<std::string, StepIndex> inside;
    for (const auto& [index, form] : forms_) {
      const NodeIndex outer = replay_.steps[index].node;
      if (is_taken_[index] || HasOwnKernel(replay_.nodes()[outer])) continue;
      for (const NodeIndex inner : replay_.program->tree.descendants(outer)) {
        if (DoesWork(replay_, inner)) inside.emplace(FormOf(replay_.nodes()[inner]), index);
      }
    }
    std::erase_if(left, [&](NodeIndex node) {
      const auto found = inside.extract(FormOf(NodeAt(node)));
      if (found) TakeStep(found.mapped(), node);
      return !found.empty();
    });
  }

  // Those that neither make the replay's data nor only copy it, by name.
  std::multimap<std::string_view, StepIndex> FindAdded() {
    std::vector<bool> is_computed(replay_.storages.size());
    std::vector<bool> reads_results(replay_.steps.size());
    for (std::size_t index = 0; index < replay_.steps.size(); ++index) {
      const Step& step = replay_.steps[index];
      ForEachTouch(step, [&](ValueIndex value, bool /*writes*/) {
        if (is_computed[replay_.StorageOf(value)]) reads_results[index] = true;
      });
      if (step.call != kNone || !forms_.contains(static_cast<StepIndex>(index))) continue;
      const bool computes = is_taken_[index] && !IsPlumbing(replay_.NodeOf(step));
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
      if (is_taken_[index] || !forms_.contains(index)) continue;
      if (IsPlumbing(node) || (feeds_the_job && !reads_results[index] &&
                               CountFlops(*replay_.program, step.node) == 0)) {
        own_.emplace(node.name, index);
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
      if (!other && !IsPlumbing(node)) other = own_.extract(node.name);
      findings.Add(Rule::kReplayerOperators, node.id,
                   other ? fmt::format("{} was reshaped: the replay has {}", FormOf(node),
                                       forms_[other.mapped()])
                         : FormOf(node) + " is lost: the replay lacks it",
                   std::string(node.name));
    }
    for (const NodeIndex index : unjudged) {
      findings.Add(
          Rule::kReplayerUnjudged, NodeAt(index).id,
          fmt::format("no trace shows whether the replayer did the work of {}", NodeAt(index).name),
          std::string(NodeAt(index).name));
    }
    result_.missed = std::ssize(std::set(left.begin(), left.end())) + std::ssize(altered_);
    // They may be how it did that work.
    if (!unjudged.empty()) own_.merge(added);
    for (const auto& [name, index] : added) {
      findings.Add(Rule::kReplayerOperators, std::nullopt,
                   forms_[index] + " was added: the job lacks it", "added " + std::string(name));
    }
    result_.added = std::ssize(added);
    for (const auto& [name, index] : own_) {
      ++result_.assumptions[Assumption::kReplayersOwn][std::string(name)];
    }
  }

  const Plan& job_;
  const Plan& replay_;
  std::map<StepIndex, std::string> forms_;  // Of the replay's steps that do work.
  std::map<std::string, std::deque<StepIndex>> steps_;
  std::vector<bool> is_taken_;
  NodeIndex sought_ = kNoNode;
  StepIndex last_taken_ = kNone;
  std::map<std::string, OperatorNames> taken_for_;  // By the form in the replay.
  std::set<NodeIndex> altered_;
  std::multimap<std::string_view, StepIndex> own_;  // The replayer's, for its data.
  ReplayedOperators result_;
};

}  // namespace

bool IsPlumbing(const Node& node) {
  const OpInfo& info = InfoOf(node);
  return OnlyInitialises(node) || info.overwrites_self || info.is_plain_copy ||
         info.elements == Elements::kCopied;
}

ReplayedOperators MatchOperators(const Plan& job, const Plan& replay) {
  return OperatorMatcher(job, replay).Match();
}

}  // namespace et
