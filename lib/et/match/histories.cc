#include "et/match/histories.h"

#include <fmt/format.h>

#include <algorithm>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/match/sequences.h"

namespace et {
namespace {

// A rank's calls in one sequence, each with its module.
using ModuleOrder = std::vector<std::pair<std::string_view, Histories::Call>>;

std::vector<std::string_view> ModulesOf(const ModuleOrder& order, bool sorted) {
  std::vector<std::string_view> modules;
  modules.reserve(order.size());
  for (const auto& [module, call] : order) modules.push_back(module);
  if (sorted) std::ranges::sort(modules);
  return modules;
}

}  // namespace

Histories::Histories(std::span<const CallHistory* const> ranks) : ranks_(ranks) {
  std::map<std::tuple<std::string_view, std::vector<int>, bool, int>, int> numbers;
  for (int rank = 0; rank < size(); ++rank) {
    const CallHistory& history = *ranks[rank];
    std::map<std::string_view, const std::vector<int>*> groups;
    for (const DeclaredGroup& group : history.groups) groups[group.name] = &group.members;
    std::vector<Placed>& placed = placed_.emplace_back();
    for (const Collective& call : history.signatures) {
      std::vector<int> members = *placed.emplace_back(groups.at(call.group.name)).members;
      const bool is_transfer = IsTransfer(call.kind);
      const int peer = call.peer.value_or(-1);
      if (std::ranges::any_of(members,
                              [&](int member) { return member < 0 || member >= size(); }) ||
          (is_transfer && (call.kind == CollectiveKind::kRecvAnySource || peer < 0 ||
                           peer >= std::ssize(members)))) {
        continue;
      }
      if (is_transfer) members = {members[peer], rank};
      if (call.kind == CollectiveKind::kSend) std::swap(members[0], members[1]);
      const auto [entry, is_new] =
          numbers.try_emplace({call.group.name, members, is_transfer, call.tag}, sequences_.size());
      if (is_new) {
        std::erase_if(members, [&](int member) { return ranks[member]->is_left_out; });
        sequences_.push_back({members, is_transfer});
      }
      placed.back().sequence = entry->second;
    }
    for (const PastCall& call : history.calls) {
      if (placed[call.signature].sequence < 0) continue;
      Exchanges& sequence = sequences_[placed[call.signature].sequence];
      sequence.issued[rank] = std::max(sequence.issued[rank], call.turn + 1);
      sequence.by_turn[call.turn].push_back({rank, &call});
    }
  }
}

const Histories::Exchanges* Histories::SequenceOf(Call call) const {
  const int sequence = placed_[call.rank][call.past->signature].sequence;
  return sequence >= 0 ? &sequences_[sequence] : nullptr;
}

const Collective& Histories::SignatureOf(Call call) const {
  return ranks_[call.rank]->signatures[call.past->signature];
}

std::uint64_t Histories::KeyOf(Call call) const {
  const Collective& signature = SignatureOf(call);
  return Mix(MatchKey(signature), HashOf(signature.ReductionToRun().value));
}

const std::vector<int>& Histories::MembersOf(Call call) const {
  return *placed_[call.rank][call.past->signature].members;
}

const SourceLocation* Histories::LocationOf(Call call) const {
  return ranks_[call.rank]->FindPlace(call.past->place);
}

std::string Histories::Describe(Call call) const {
  const std::string& name = SignatureOf(call).group.name;
  const bool has_namesake = std::ranges::any_of(sequences_, [&](const Exchanges& other) {
    return !other.is_transfer && &other != SequenceOf(call) && other.ranks == MembersOf(call);
  });
  return fmt::format(
      "{} on group {}{}{}", ToText(SignatureOf(call)), FormatList(MembersOf(call)),
      has_namesake && !IsTransfer(SignatureOf(call).kind) ? fmt::format(" (\"{}\")", name) : "",
      AtLocation(LocationOf(call)));
}

std::string AtLocation(const SourceLocation* location) {
  const std::string text = location != nullptr ? ToText(*location) : "";
  return text.empty() ? text : " at " + text;
}

// Pipeline stages and tied weights have other modules, and not the same ones in another order.
void CheckModuleOrder(const Histories& job, Findings& findings) {
  for (const Histories::Exchanges& sequence : job.sequences()) {
    if (sequence.is_transfer) continue;
    std::map<int, ModuleOrder> orders;
    for (const auto& [turn, calls] : sequence.by_turn) {
      const auto is_in_module = [&](Histories::Call call) {
        return call.past->is_in_forward && job.LocationOf(call) != nullptr;
      };
      if (calls.size() != sequence.ranks.size() || !std::ranges::all_of(calls, is_in_module)) {
        continue;
      }
      for (const Histories::Call call : calls) {
        orders[call.rank].emplace_back(job.LocationOf(call)->module, call);
      }
    }
    std::map<std::vector<std::string_view>, std::vector<int>> ranks_by_order;
    for (const auto& [rank, order] : orders) {
      ranks_by_order[ModulesOf(order, false)].push_back(rank);
    }
    if (ranks_by_order.size() < 2) continue;
    const auto usual = std::ranges::max_element(
        ranks_by_order, {}, [](const auto& entry) { return entry.second.size(); });
    const ModuleOrder& theirs = orders[usual->second.front()];
    for (const auto& [modules, ranks] : ranks_by_order) {
      const ModuleOrder& own = orders[ranks.front()];
      if (&ranks == &usual->second || ModulesOf(own, true) != ModulesOf(theirs, true)) continue;
      const auto turn = std::ranges::mismatch(modules, usual->first).in1 - modules.begin();
      const Histories::Call odd = own[turn].second;
      const Histories::Call other = theirs[turn].second;
      Finding finding{
          .rule = Rule::kModuleOrderDiffers,
          .message = fmt::format("rank {} issues {}, where rank {} issues {}; both run the same "
                                 "modules, in another order",
                                 odd.rank, job.Describe(odd), other.rank, job.Describe(other)),
          .involves = {{odd.rank, odd.past->node}, {other.rank, other.past->node}},
          .subject = FormatList(sequence.ranks)};
      if (ranks.size() == 1 && usual->second.size() > 1) {
        finding.place = finding.involves.front();
        finding.source = *job.LocationOf(odd);
      }
      findings.Add(std::move(finding));
    }
  }
}

}  // namespace et
