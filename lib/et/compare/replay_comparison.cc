#include "et/compare/replay_comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/compare/replayed_operators.h"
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

// What each member is sent, where that differs between them.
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

// How a call is tied to the job's operators.
struct CallDataflow {
  OperatorNames computed_by;  // The last to compute what it sends. Copies do not count.
  bool is_result_read = false;
};

// `names` has, for each step, the operators of the job that it is.
std::vector<CallDataflow> FindDataflow(const Plan& plan, const std::vector<OperatorNames>& names) {
  struct Content {
    OperatorNames computed_by;
    std::set<int> calls;  // Whose results it holds, unread so far.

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
    } else if (!names[index].empty() && !IsPlumbing(node)) {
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

std::vector<OperatorNames> OwnNames(const Plan& job, const std::vector<bool>& is_work) {
  std::vector<OperatorNames> names(job.steps.size());
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (is_work[index]) names[index] = {job.NodeOf(job.steps[index]).name};
  }
  return names;
}

class CallComparer {
 public:
  CallComparer(const Plan& job, const Plan& replay, const ReplayedOperators& operators,
               ReplayComparison& result)
      : own_(job.comms.collectives),
        replayed_(replay.comms.collectives),
        result_(result),
        is_all_there_(operators.findings.empty()),
        own_dataflow_(FindDataflow(job, OwnNames(job, operators.is_work))),
        replayed_dataflow_(FindDataflow(replay, operators.stands_for)) {
    for (int call = 0; call < std::ssize(replayed_); ++call) {
      unmatched_[CallKey(replayed_[call])].push_back(call);
    }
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
    for (const auto& [own, replayed] : pairs_) {
      CheckPair(own, replayed, /*are_all_paired=*/lost.empty());
    }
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
    if (const auto bytes = UnevenBytesOf(own); bytes != UnevenBytesOf(replayed)) {
      const auto text = [](const std::vector<std::int64_t>& parts) {
        return parts.empty() ? "equal parts" : fmt::format("[{}] bytes", fmt::join(parts, ", "));
      };
      Report(result_.of_calls, Rule::kReplayerCalls, &own,
             fmt::format("{} was resized: it sent {}, but in the replay {}", ToText(own),
                         text(bytes), text(UnevenBytesOf(replayed))));
    }
    // Gloo has no average, so a replayer sums and divides.
    const bool is_other_reduction = own.reduction && replayed.reduction &&
                                    own.reduction != replayed.reduction &&
                                    own.reduction != Reduction::kAvg;
    if (Reduces(own.kind) && (own.dtype != replayed.dtype || is_other_reduction)) {
      Report(result_.of_calls, Rule::kReplayerCalls, &own,
             fmt::format("{} reduces in another way: the replay has {}", ToText(own),
                         ToText(replayed)));
    }
    CheckDataflow(own, own_dataflow_[own_call], replayed_dataflow_[replayed_call]);
  }

  void CheckDataflow(const Collective& call, const CallDataflow& own,
                     const CallDataflow& replayed) {
    const auto report = [&](const std::string& what) {
      Report(result_.of_buffers, Rule::kReplayerBuffers, &call, ToText(call) + what);
    };
    const auto is_shared = [&](std::string_view name) {
      return replayed.computed_by.contains(name);
    };
    if (!own.computed_by.empty() && replayed.computed_by.empty()) {
      return report(
          " sent what the job had computed, but in the replay a buffer that none of its "
          "operators wrote");
    }
    if (!is_all_there_) return;  // The rest would only echo that.
    if (!own.computed_by.empty() && std::ranges::none_of(own.computed_by, is_shared)) {
      report(fmt::format(" sent the result of {}, but in the replay that of {}",
                         *own.computed_by.begin(), *replayed.computed_by.begin()));
    } else if (own.is_result_read && !replayed.is_result_read) {
      report(" gave data to the job's operators, but in the replay none reads it");
    }
  }

  const std::vector<Collective>& own_;
  const std::vector<Collective>& replayed_;
  ReplayComparison& result_;
  const bool is_all_there_;  // Of the operators.
  const std::vector<CallDataflow> own_dataflow_;
  const std::vector<CallDataflow> replayed_dataflow_;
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
