#include "et/comm/agreement.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

// The participant that most others disagree with, and one that it disagrees with.
struct Sides {
  int odd = 0;
  int usual = 0;
  bool has_odd_one_out = false;
};

Sides TakeSides(const std::vector<std::uint64_t>& opinions) {
  std::map<std::uint64_t, int> votes;
  for (const std::uint64_t opinion : opinions) ++votes[opinion];
  const auto support = [&](std::uint64_t opinion) { return votes[opinion]; };
  const auto usual = std::ranges::max_element(opinions, {}, support);
  const auto odd =
      std::ranges::find_if(opinions, [&](std::uint64_t opinion) { return opinion != *usual; });
  return {.odd = static_cast<int>(odd - opinions.begin()),
          .usual = static_cast<int>(usual - opinions.begin()),
          .has_odd_one_out = opinions.size() > 2 && support(*usual) == std::ssize(opinions) - 1};
}

using FormKeys = std::vector<std::vector<std::uint64_t>>;  // By rank and form.

class SequenceChecker {
 public:
  SequenceChecker(std::span<const CallLog> ranks, const FormKeys& keys, const Sequence& sequence,
                  JobMatch& match)
      : ranks_(ranks),
        keys_(keys),
        sequence_(sequence),
        match_(match),
        participants_(static_cast<int>(sequence.ranks.size())) {}

  void Check() {
    const auto counts = Poll([&](int participant) { return sequence_.calls[participant].size(); });
    const std::size_t turns = std::ranges::max(counts);
    for (turn_ = 0; turn_ < turns; ++turn_) {
      const auto keys = Keys();
      if (IsUnanimous(keys)) {
        const bool has_all = participants_ == std::ssize(match_.groups[sequence_.group].members);
        if (ReductionsAgree() && IsAllToAll(CallAt(0)->kind) && has_all) CheckPairs();
      } else if (ReportDifference(keys) == Rule::kOrderDiffers) {
        return;  // All the calls are there.
      } else if (!IsUnanimous(counts)) {
        return CheckFromTheEnd(std::ranges::min(counts) - turn_);
      }
    }
  }

 private:
  const CallList& CallsOf(int participant) const {
    return ranks_[sequence_.ranks[participant]].collectives;
  }

  std::optional<int> NumberAt(int participant) const {
    const std::vector<int>& calls = sequence_.calls[participant];
    const std::size_t turn = counts_from_end_ ? calls.size() - 1 - turn_ : turn_;
    return turn < calls.size() ? std::optional(calls[turn]) : std::nullopt;
  }

  // Its form, which has no node.
  const Collective* CallAt(int participant) const {
    const std::optional<int> call = NumberAt(participant);
    return call ? &CallsOf(participant).FormOf(*call) : nullptr;
  }

  NodeId NodeAt(int participant) const { return PlaceAt(participant).node.value_or(0); }

  std::uint64_t KeyOf(int participant, int call) const {
    return keys_[sequence_.ranks[participant]][CallsOf(participant).FormNumberOf(call)];
  }

  std::vector<std::uint64_t> Keys() const {
    return Poll([&](int participant) {
      const std::optional<int> call = NumberAt(participant);
      return call ? KeyOf(participant, *call) : 0;
    });
  }

  // If one stretch of calls is all that is missing, the last `turns` agree.
  void CheckFromTheEnd(std::size_t turns) {
    counts_from_end_ = true;
    for (turn_ = 0; turn_ < turns; ++turn_) {
      if (IsUnanimous(Keys())) continue;
      const Sides sides = TakeSides(Keys());
      return Report(sequence_.is_transfer ? Rule::kUnmatchedTransfer : Rule::kMissingCollective,
                    sides,
                    fmt::format("they also part at call {} from the end, where {} but {}",
                                turn_ + 1, Describe(sides.usual), Describe(sides.odd)));
    }
  }

  Place PlaceAt(int participant) const {
    const std::optional<int> call = NumberAt(participant);
    return {sequence_.ranks[participant],
            call ? std::optional(CallsOf(participant).NodeOf(*call)) : std::nullopt};
  }

  std::string Describe(int participant) const {
    const Collective* const call = CallAt(participant);
    if (call == nullptr) return fmt::format("rank {} has none", sequence_.ranks[participant]);
    return fmt::format("rank {} has {} (node {})", sequence_.ranks[participant], ToText(*call),
                       NodeAt(participant));
  }

  template <typename Opinion>
  std::vector<std::uint64_t> Poll(const Opinion& opinion) const {
    std::vector<std::uint64_t> opinions(participants_);
    for (int participant = 0; participant < participants_; ++participant) {
      opinions[participant] = opinion(participant);
    }
    return opinions;
  }

  static bool IsUnanimous(const std::vector<std::uint64_t>& opinions) {
    return std::ranges::adjacent_find(opinions, std::not_equal_to()) == opinions.end();
  }

  void Report(Rule rule, Sides sides, const std::string& message) {
    Finding finding{
        .rule = rule,
        .message = fmt::format("on group {}, {}",
                               FormatList(match_.groups[sequence_.group].members), message),
        .subject = FormatList(sequence_.ranks)};
    if (sides.has_odd_one_out) finding.place = PlaceAt(sides.odd);
    for (int participant = 0; participant < participants_; ++participant) {
      finding.involves.push_back(PlaceAt(participant));
    }
    match_.findings.Add(std::move(finding));
  }

  Rule ReportDifference(const std::vector<std::uint64_t>& keys) {
    const auto counts = Poll([&](int participant) { return sequence_.calls[participant].size(); });
    Sides sides = TakeSides(keys);
    const auto both = [&] { return Describe(sides.usual) + " but " + Describe(sides.odd); };
    if (sequence_.is_transfer) {
      const std::string tally =
          IsUnanimous(counts)
              ? ""
              : fmt::format("rank {} has {} for rank {}, which has {}; ", sequence_.ranks[0],
                            Counted(std::ssize(sequence_.calls[0]), "send"), sequence_.ranks[1],
                            Counted(std::ssize(sequence_.calls[1]), "receive"));
      Report(Rule::kUnmatchedTransfer, sides,
             fmt::format("{}at transfer {}, {}", tally, turn_ + 1, both()));
      return Rule::kUnmatchedTransfer;
    }
    if (!IsUnanimous(counts)) {
      if (const Sides by_count = TakeSides(counts);
          keys[by_count.odd] != keys[by_count.usual] || !sides.has_odd_one_out) {
        sides = by_count;
      }
      Report(Rule::kMissingCollective, sides,
             fmt::format(
                 "rank {} issues {} but rank {} issues {}; they part at collective {}, where {}",
                 sequence_.ranks[sides.usual],
                 Counted(std::ssize(sequence_.calls[sides.usual]), "collective"),
                 sequence_.ranks[sides.odd], counts[sides.odd], turn_ + 1, both()));
      return Rule::kMissingCollective;
    }
    const Rule rule = WhatDiffers(sides);
    Report(rule, sides,
           fmt::format("collective {} {}: {}", turn_ + 1,
                       rule == Rule::kOrderDiffers ? "is out of order" : "differs", both()));
    return rule;
  }

  bool DiffersOnlyInOrder() const {
    return IsUnanimous(Poll([&](int participant) {
      std::uint64_t sum = 0;
      for (const int call : sequence_.calls[participant]) sum += KeyOf(participant, call);
      return sum;
    }));
  }

  Rule WhatDiffers(Sides sides) {
    if (!std::exchange(has_differed_, true) && DiffersOnlyInOrder()) return Rule::kOrderDiffers;
    const Collective& odd = *CallAt(sides.odd);
    const Collective& usual = *CallAt(sides.usual);
    if (odd.kind != usual.kind) return Rule::kKindDiffers;
    if (odd.dtype != usual.dtype || odd.mixed_dtypes != usual.mixed_dtypes) {
      return Rule::kDTypeDiffers;
    }
    return odd.root != usual.root ? Rule::kRootDiffers : Rule::kSizeDiffers;
  }

  bool ReductionsAgree() {
    if (!Reduces(CallAt(0)->kind)) return true;
    // A rank that does not record it is taken to agree.
    std::optional<Reduction> known;
    for (int participant = 0; participant < participants_ && !known; ++participant) {
      known = CallAt(participant)->reduction;
    }
    if (!known) return true;
    const auto reductions = Poll(
        [&](int participant) { return HashOf(CallAt(participant)->reduction.value_or(*known)); });
    for (int participant = 0; participant < participants_; ++participant) {
      match_.ranks[sequence_.ranks[participant]][sequence_.calls[participant][turn_]].reduction =
          known;
    }
    if (IsUnanimous(reductions)) return true;
    const Sides sides = TakeSides(reductions);
    Report(Rule::kReductionDiffers, sides,
           fmt::format("collective {} differs: {} but {}", turn_ + 1, Describe(sides.usual),
                       Describe(sides.odd)));
    return false;
  }

  // Even splits take a few bytes to record, so they must not cost a look at every pair.
  bool AllSplitAlike() const {
    const std::int64_t share = AllToAllSent(*CallAt(0), participants_, 0);
    for (int participant = 0; participant < participants_; ++participant) {
      const Collective& call = *CallAt(participant);
      if (call.kind != CollectiveKind::kAllToAllSingle || !call.in_splits.empty() ||
          !call.out_splits.empty() || AllToAllSent(call, participants_, 0) != share ||
          AllToAllReceived(call, participants_, 0) != share) {
        return false;
      }
    }
    return true;
  }

  void CheckPairs() {
    if (AllSplitAlike()) return;
    std::pair<int, int> first_bad_pair;
    std::size_t bad_pairs = 0;
    std::vector<std::size_t> faults(participants_);
    for (int from = 0; from < participants_; ++from) {
      for (int to = 0; to < participants_; ++to) {
        if (AllToAllSent(*CallAt(from), participants_, to) ==
            AllToAllReceived(*CallAt(to), participants_, from)) {
          continue;
        }
        if (bad_pairs++ == 0) first_bad_pair = {from, to};
        ++faults[from];
        if (to != from) ++faults[to];
      }
    }
    if (bad_pairs == 0) return;
    const auto [from, to] = first_bad_pair;
    // One rank is to blame if it alone is in every pair that disagrees.
    const Sides sides{.odd = static_cast<int>(std::ranges::max_element(faults) - faults.begin()),
                      .has_odd_one_out = std::ranges::count(faults, bad_pairs) == 1};
    Report(
        Rule::kAllToAllPair, sides,
        fmt::format("in collective {}, {}, rank {} (node {}) sends {} to rank {} (node {}), which "
                    "expects {}",
                    turn_ + 1, ToString(CallAt(from)->kind), sequence_.ranks[from], NodeAt(from),
                    Counted(AllToAllSent(*CallAt(from), participants_, to), "element"),
                    sequence_.ranks[to], NodeAt(to),
                    AllToAllReceived(*CallAt(to), participants_, from)));
  }

  std::span<const CallLog> ranks_;
  const FormKeys& keys_;
  const Sequence& sequence_;
  JobMatch& match_;
  int participants_;
  std::size_t turn_ = 0;
  bool counts_from_end_ = false;
  bool has_differed_ = false;
};

// Where several findings have just one rank in common, blames that rank for those that blame none.
void NameCommonRank(Findings& findings) {
  std::map<int, std::size_t> appearances;
  std::size_t disagreements = 0;
  for (const Finding& finding : findings) {
    if (finding.severity() != Severity::kError || finding.involves.empty()) continue;
    ++disagreements;
    std::set<int> involved;
    for (const Place& place : finding.involves) involved.insert(place.rank.value_or(0));
    for (const int rank : involved) ++appearances[rank];
  }
  std::erase_if(appearances, [&](const auto& entry) { return entry.second < disagreements; });
  if (disagreements < 2 || appearances.size() != 1) return;
  const int common = appearances.begin()->first;
  Findings named;
  for (Finding finding : findings) {
    const auto own = std::ranges::find(finding.involves, std::optional(common), &Place::rank);
    if (finding.severity() == Severity::kError && !finding.place.rank &&
        own != finding.involves.end()) {
      finding.place = *own;
      finding.message += fmt::format("; only rank {} is in all of the disagreements", common);
    }
    named.Add(std::move(finding));
  }
  findings = named;
}

}  // namespace

void CheckAgreement(std::span<const CallLog> ranks, std::span<const Sequence> sequences,
                    JobMatch& match) {
  FormKeys keys;
  for (const CallLog& rank : ranks) keys.push_back(MatchKeysOfForms(rank.collectives));
  for (const Sequence& sequence : sequences) SequenceChecker(ranks, keys, sequence, match).Check();
  NameCommonRank(match.findings);
}

}  // namespace et
