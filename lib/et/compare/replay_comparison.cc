#include "et/compare/replay_comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/plan/touches.h"

namespace et {
namespace {

// One name for the collectives that differ only in how they take their tensors, such as all_gather
// and all_gather_into_tensor.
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

// The bytes that an all-to-all sends to each member. Empty if they are all equal.
std::vector<std::int64_t> UnevenBytesOf(const Collective& call) {
  std::vector<std::int64_t> bytes;
  if (!IsAllToAll(call.kind)) return bytes;
  const std::int64_t item_size = Describe(call.dtype).item_size;
  for (const std::int64_t rows : call.in_splits) {
    const std::int64_t row = call.BytesOf(call.in_numel) / std::max<std::int64_t>(call.in_rows, 1);
    bytes.push_back(SaturatingMultiply(rows, row));
  }
  if (bytes.empty()) {
    for (const std::int64_t numel : call.in_numel) {
      bytes.push_back(SaturatingMultiply(numel, item_size));
    }
  }
  if (std::ranges::adjacent_find(bytes, std::not_equal_to()) == bytes.end()) bytes.clear();
  return bytes;
}

// How a collective is connected to the job's operators.
struct CallDataflow {
  OperatorNames computed_by;  // The last operators to compute its input, ignoring copies.
  bool is_result_read = false;
};

// Returns each collective's dataflow. `names[i]` has the job's operators that step i stands for.
std::vector<CallDataflow> FindDataflow(const Plan& plan, const std::vector<OperatorNames>& names) {
  struct Content {
    OperatorNames computed_by;
    std::set<int> calls;  // The collectives whose unread results the storage holds.

    void Add(const Content& other) {
      computed_by.insert(other.computed_by.begin(), other.computed_by.end());
      calls.insert(other.calls.begin(), other.calls.end());
    }
  };
  std::vector<Content> contents(plan.storages.size());
  std::vector<CallDataflow> calls(plan.comms.collectives.size());
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    const Node& node = plan.NodeOf(step);
    if (step.kind == Step::Kind::kWait || (step.call == kNone && OnlyViews(node))) continue;
    Content made;
    for (std::size_t i = 0; i < step.accesses.size(); ++i) {
      const bool reads = step.accesses[i] == Access::kRead || step.accesses[i] == Access::kUpdate;
      if (reads && step.inputs[i] != kNone) made.Add(contents[plan.StorageOf(step.inputs[i])]);
    }
    if (step.call != kNone) {
      calls[step.call].computed_by = made.computed_by;
      made.calls.insert(step.call);
    } else if (!names[index].empty() && !OnlyMakesOrCopiesData(node)) {
      for (const int call : made.calls) calls[call].is_result_read = true;
      made = {names[index]};
    }
    const auto write = [&](ValueIndex value, bool writes = true) {
      if (value == kNone || !writes) return;
      const StorageIndex storage = plan.StorageOf(value);
      if (BytesOfElements(*plan.values[value].tensor) >= plan.storages[storage].bytes) {
        contents[storage] = {};
      }
      contents[storage].Add(made);
    };
    ForEachTouch(step, write);
    if (step.call != kNone) continue;
    for (const ValueIndex output : step.outputs) write(output);
  }
  return calls;
}

class CallComparer {
 public:
  CallComparer(const Plan& job, const Plan& replay, const ReplayedOperators& operators,
               ReplayComparison& result)
      : recorded_(job.comms.collectives),
        replayed_(replay.comms.collectives),
        result_(result),
        recorded_dataflow_(FindDataflow(job, operators.names_in_job)),
        replayed_dataflow_(FindDataflow(replay, operators.names_in_replay)) {
    for (int call = 0; call < std::ssize(replayed_); ++call) {
      unmatched_[CallKey(replayed_[call])].push_back(call);
    }
  }

  void Compare(std::int64_t passes) {
    std::vector<int> lost;
    for (std::int64_t pass = 0; pass < passes; ++pass) {
      for (int call = 0; call < std::ssize(recorded_); ++call) {
        std::deque<int>& candidates = unmatched_[CallKey(recorded_[call])];
        if (candidates.empty()) {
          lost.push_back(call);
        } else {
          pairs_.emplace_back(call, candidates.front());
          candidates.pop_front();
        }
      }
    }
    result_.calls_missed = (std::ssize(lost) + passes - 1) / passes;
    if (!ReportUnmatched(lost)) CheckOrder();
    // If the replay lacks a call, identical calls may have been paired with the wrong partners.
    if (!lost.empty()) return;
    for (const auto& [recorded, replayed] : pairs_) CheckPair(recorded, replayed);
  }

 private:
  // Adds a finding whose message describes the job's call `recorded` and ends with `what`.
  void Report(const Collective& recorded, const std::string& what,
              Rule rule = Rule::kReplayerCalls) {
    ++result_.differences;
    Findings& findings = rule == Rule::kReplayerCalls ? result_.of_calls : result_.of_buffers;
    findings.Add(rule, recorded.node, ToText(recorded) + " " + what,
                 std::string(ToString(recorded.kind)));
  }

  bool ReportUnmatched(const std::vector<int>& lost) {
    std::multimap<std::string, int> added;
    for (const auto& [key, calls] : unmatched_) {
      for (const int call : calls) added.emplace(FamilyOf(replayed_[call].kind), call);
    }
    // Replayers add barriers before and after a pass.
    if (const auto barriers = static_cast<std::int64_t>(added.erase("barrier")); barriers > 0) {
      result_.assumptions[Assumption::kReplayersOwn]["barrier"] += barriers;
    }
    const bool has_any = !lost.empty() || !added.empty();
    for (const int call : lost) {
      const Collective& recorded = recorded_[call];
      const auto other = added.extract(FamilyOf(recorded.kind));
      Report(recorded,
             other ? "was resized or rerouted: the replay has " + ToText(replayed_[other.mapped()])
                   : "is lost: the replay lacks it");
    }
    for (const auto& [family, call] : added) {
      ++result_.differences;
      result_.of_calls.Add(Rule::kReplayerCalls, std::nullopt,
                           ToText(replayed_[call]) + " was added: the job lacks it");
    }
    return has_any;
  }

  void CheckOrder() {
    const std::pair<int, int>* previous = nullptr;
    for (const std::pair<int, int>& pair : pairs_) {
      if (IsBarrier(recorded_[pair.first].kind)) continue;
      if (previous != nullptr && pair.second < previous->second) {
        return Report(recorded_[pair.first], "was reordered: the replay issues it before " +
                                                 ToText(recorded_[previous->first]));
      }
      previous = &pair;
    }
  }

  void CheckPair(int recorded_call, int replayed_call) {
    const Collective& recorded = recorded_[recorded_call];
    const Collective& replayed = replayed_[replayed_call];
    if (IsBarrier(recorded.kind)) return;
    if (!recorded.group.size || !replayed.group.size) {
      ++result_.assumptions[Assumption::kReplayersGroups][std::string(ToString(recorded.kind))];
    } else if (recorded.group.size != replayed.group.size) {
      Report(recorded, fmt::format("ran on {} and not on {}", Counted(*replayed.group.size, "rank"),
                                   *recorded.group.size));
    }
    if (recorded.peer && replayed.peer && recorded.peer != replayed.peer) {
      Report(recorded, "was rerouted: the replay has " + ToText(replayed));
    }
    if (const auto bytes = UnevenBytesOf(recorded); bytes != UnevenBytesOf(replayed)) {
      const auto text = [](const std::vector<std::int64_t>& parts) {
        return parts.empty() ? "equal parts" : fmt::format("[{}] bytes", fmt::join(parts, ", "));
      };
      Report(recorded, fmt::format("was resized: it sent {}, but in the replay {}", text(bytes),
                                   text(UnevenBytesOf(replayed))));
    }
    // Gloo has no average, so a replayer sums and divides.
    const bool is_other_reduction = recorded.reduction && replayed.reduction &&
                                    recorded.reduction != replayed.reduction &&
                                    recorded.reduction != Reduction::kAvg;
    if (Reduces(recorded.kind) && (recorded.dtype != replayed.dtype || is_other_reduction)) {
      Report(recorded, "reduces in another way: the replay has " + ToText(replayed));
    }
    CheckDataflow(recorded, recorded_dataflow_[recorded_call], replayed_dataflow_[replayed_call]);
  }

  void CheckDataflow(const Collective& call, const CallDataflow& recorded,
                     const CallDataflow& replayed) {
    const auto report = [&](const std::string& what) {
      Report(call, what, Rule::kReplayerBuffers);
    };
    const auto is_shared = [&](std::string_view name) {
      return replayed.computed_by.contains(name);
    };
    if (!recorded.computed_by.empty() && replayed.computed_by.empty()) {
      return report(
          "sent what the job had computed, but in the replay a buffer that none of its "
          "operators wrote");
    }
    // If the replay's operators differ from the job's, the checks below would only say so again.
    if (!result_.of_operators.empty()) return;
    if (!recorded.computed_by.empty() && std::ranges::none_of(recorded.computed_by, is_shared)) {
      report(fmt::format("sent the result of {}, but in the replay that of {}",
                         *recorded.computed_by.begin(), *replayed.computed_by.begin()));
    } else if (recorded.is_result_read && !replayed.is_result_read) {
      report("gave data to the job's operators, but in the replay none reads it");
    }
  }

  const std::vector<Collective>& recorded_;
  const std::vector<Collective>& replayed_;
  ReplayComparison& result_;
  const std::vector<CallDataflow> recorded_dataflow_;
  const std::vector<CallDataflow> replayed_dataflow_;
  std::map<std::string, std::deque<int>> unmatched_;  // The replay's calls, by CallKey.
  // Each pair is an index into `recorded_` and the index of its match in `replayed_`.
  std::vector<std::pair<int, int>> pairs_;
};

// Counts the replay's passes by its collectives, for a job that has no compute operators.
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
