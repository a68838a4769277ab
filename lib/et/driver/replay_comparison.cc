#include "et/driver/replay_comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "et/base/text.h"
#include "et/driver/replayed_operators.h"
#include "et/plan/touches.h"

namespace et {
namespace {

// Calls that move the same bytes in the same way are alike, whatever their tensors' form.
std::string FamilyOf(CollectiveKind kind) {
  if (IsBarrier(kind)) return "barrier";
  if (IsTransfer(kind)) return kind == CollectiveKind::kSend ? "send" : "recv";
  std::string name(ToString(kind));
  for (const std::string_view suffix : {"_coalesced", "_into_tensor", "_tensor", "_single"}) {
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  }
  return name;
}

std::string CallKey(const Collective& call) {
  if (IsBarrier(call.kind)) return FamilyOf(call.kind);
  return fmt::format("{} {} {} {} {}", FamilyOf(call.kind), call.BytesOf(call.in_numel),
                     call.BytesOf(call.out_numel), call.root.value_or(-1),
                     call.kind == CollectiveKind::kSend ? call.peer.value_or(-1) : -1);
}

// For each call, whether it sends what an operator of the job computed.
std::vector<bool> FindComputedBuffers(const Plan& plan, const std::vector<bool>& is_the_jobs) {
  std::vector<bool> is_computed(plan.storages.size());
  std::vector<bool> calls(plan.comms.collectives.size());
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (step.kind == Step::Kind::kWait) continue;
    bool passes_on = is_the_jobs[index] && !OnlyInitialises(plan.NodeOf(step));
    for (std::size_t i = 0; i < step.accesses.size(); ++i) {
      const bool reads = step.accesses[i] == Access::kRead || step.accesses[i] == Access::kUpdate;
      passes_on = passes_on ||
                  (reads && step.inputs[i] != kNone && is_computed[plan.StorageOf(step.inputs[i])]);
    }
    if (step.call != kNone) calls[step.call] = passes_on;
    const auto write = [&](ValueIndex value, bool writes = true) {
      if (value == kNone || !writes) return;
      const StorageIndex storage = plan.StorageOf(value);
      if (passes_on ||
          BytesOfElements(*plan.values[value].tensor) >= plan.storages[storage].bytes) {
        is_computed[storage] = passes_on;
      }
    };
    ForEachTouch(step, write);
    if (step.call != kNone || OnlyViews(plan.NodeOf(step))) continue;
    for (const ValueIndex output : step.outputs) write(output);
  }
  return calls;
}

class CallComparer {
 public:
  CallComparer(const Plan& job, const Plan& replay, const ReplayedOperators& operators,
               ReplayComparison& result)
      : own_(job.comms.collectives),
        replayed_(replay.comms.collectives),
        result_(result),
        is_computed_(FindComputedBuffers(job, operators.is_work)),
        is_replay_computed_(FindComputedBuffers(replay, operators.is_the_jobs)) {
    for (int call = 0; call < std::ssize(replayed_); ++call)
      unmatched_[CallKey(replayed_[call])].push_back(call);
  }

  void Compare(std::int64_t passes) {
    std::vector<int> lost;
    for (std::int64_t pass = 0; pass < passes; ++pass) {
      for (int call = 0; call < std::ssize(own_); ++call) {
        std::deque<int>& alike = unmatched_[CallKey(own_[call])];
        if (alike.empty()) {
          lost.push_back(call);
        } else {
          pairs_.emplace_back(call, alike.front());
          alike.pop_front();
        }
      }
    }
    result_.calls_missed = (std::ssize(lost) + passes - 1) / passes;
    if (!ReportUnmatched(lost)) CheckOrder();
    for (const auto& [own, replayed] : pairs_)
      CheckPair(own, replayed, /*are_all_paired=*/lost.empty());
  }

 private:
  void Report(Findings& findings, Rule rule, const Collective* own, const std::string& message) {
    ++result_.differences;
    findings.Add(rule, own != nullptr ? std::optional(own->node) : std::nullopt, message,
                 own != nullptr ? std::string(ToString(own->kind)) : "");
  }

  bool ReportUnmatched(const std::vector<int>& lost) {
    std::multimap<std::string, int> added;
    for (const auto& [key, calls] : unmatched_) {
      for (const int call : calls) added.emplace(FamilyOf(replayed_[call].kind), call);
    }
    // Replayers meet before and after a pass.
    if (const auto barriers = static_cast<std::int64_t>(added.erase("barrier")); barriers > 0) {
      result_.assumptions[Assumption::kReplayersOwn]["barrier"] += barriers;
    }
    const bool has_any = !lost.empty() || !added.empty();
    for (const int call : lost) {
      const Collective& own = own_[call];
      const auto other = added.extract(FamilyOf(own.kind));
      Report(result_.of_calls, Rule::kReplayerCalls, &own,
             other ? fmt::format("{} was resized or rerouted: the replay has {}", ToText(own),
                                 ToText(replayed_[other.mapped()]))
                   : ToText(own) + " is lost: the replay lacks it");
    }
    for (const auto& [family, call] : added) {
      Report(result_.of_calls, Rule::kReplayerCalls, nullptr,
             ToText(replayed_[call]) + " was added: the job lacks it");
    }
    return has_any;
  }

  void CheckOrder() {
    const std::pair<int, int>* previous = nullptr;
    for (const std::pair<int, int>& pair : pairs_) {
      if (IsBarrier(own_[pair.first].kind)) continue;
      if (previous != nullptr && pair.second < previous->second) {
        return Report(result_.of_calls, Rule::kReplayerCalls, &own_[pair.first],
                      fmt::format("{} was reordered: the replay issues it before {}",
                                  ToText(own_[pair.first]), ToText(own_[previous->first])));
      }
      previous = &pair;
    }
  }

  // After a loss, like calls may have been paired with the wrong ones.
  void CheckPair(int own_call, int replayed_call, bool are_all_paired) {
    const Collective& own = own_[own_call];
    const Collective& replayed = replayed_[replayed_call];
    if (!are_all_paired || IsBarrier(own.kind)) return;
    if (!own.group.size || !replayed.group.size) {
      ++result_.assumptions[Assumption::kReplayersGroups][std::string(ToString(own.kind))];
    } else if (own.group.size != replayed.group.size) {
      Report(result_.of_calls, Rule::kReplayerCalls, &own,
             fmt::format("{} ran on {} and not on {}", ToText(own),
                         Counted(*replayed.group.size, "rank"), *own.group.size));
    }
    if (own.peer && replayed.peer && own.peer != replayed.peer) {
      Report(result_.of_calls, Rule::kReplayerCalls, &own,
             fmt::format("{} was rerouted: the replay has {}", ToText(own), ToText(replayed)));
    }
    if (is_computed_[own_call] && !is_replay_computed_[replayed_call]) {
      Report(result_.of_buffers, Rule::kReplayerBuffers, &own,
             ToText(own) +
                 " sent what the job had computed, but in the replay a buffer that none of its "
                 "operators wrote");
    }
  }

  const std::vector<Collective>& own_;
  const std::vector<Collective>& replayed_;
  ReplayComparison& result_;
  const std::vector<bool> is_computed_;
  const std::vector<bool> is_replay_computed_;
  std::map<std::string, std::deque<int>> unmatched_;
  std::vector<std::pair<int, int>> pairs_;
};

// Where a job computes nothing, its calls show the passes.
std::int64_t PassesByCalls(const Plan& job, const Plan& replay) {
  const auto count = [](const Plan& plan) {
    return std::ranges::count_if(plan.comms.collectives,
                                 [](const Collective& call) { return !IsBarrier(call.kind); });
  };
  return count(job) > 0 ? std::max<std::int64_t>(count(replay) / count(job), 1) : 1;
}

}  // namespace

ReplayComparison CompareReplay(const Plan& job, const Plan& replay) {
  const ReplayedOperators operators = MatchOperators(job, replay);
  ReplayComparison result{.of_operators = operators.findings,
                          .assumptions = operators.assumptions,
                          .account = CountClasses(job),
                          .operators_missed = operators.missed,
                          .differences = operators.missed + operators.added};
  CallComparer(job, replay, operators, result)
      .Compare(operators.passes.value_or(PassesByCalls(job, replay)));
  return result;
}

}  // namespace et
