#include "et/comm/agreement.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

// Two indices into Sequence::ranks: `usual` has the most common value, and `odd` has another.
struct Sides {
  int odd = 0;
  int usual = 0;
  bool has_odd_one_out = false;  // At least two others agree, and only `odd` differs.
};

Sides FindSides(const std::vector<std::uint64_t>& values) {
  std::map<std::uint64_t, int> votes;
  for (const std::uint64_t value : values) ++votes[value];
  const auto support = [&](std::uint64_t value) { return votes[value]; };
  const auto usual = std::ranges::max_element(values, {}, support);
  const auto odd =
      std::ranges::find_if(values, [&](std::uint64_t value) { return value != *usual; });
  return {.odd = static_cast<int>(odd - values.begin()),
          .usual = static_cast<int>(usual - values.begin()),
          .has_odd_one_out = values.size() > 2 && support(*usual) == std::ssize(values) - 1};
}

using FormKeys = std::vector<std::vector<std::uint64_t>>;  // MatchKey by rank and form number.

class SequenceChecker {
 public:
  SequenceChecker(std::span<const CallLog> ranks, const FormKeys& keys, const Sequence& sequence,
                  JobMatch& match)
      : ranks_(ranks),
        keys_(keys),
        sequence_(sequence),
        match_(match),
        participants_(static_cast<int>(sequence.ranks.size())),
        counts_(Collect([&](int participant) { return sequence.calls[participant].size(); })) {}

  void Check() {
    const std::size_t turns = std::ranges::max(counts_);
    for (turn_ = 0; turn_ < turns; ++turn_) {
      const auto keys = Keys();
      if (IsUnanimous(keys)) {
        const bool has_all = participants_ == std::ssize(match_.groups[sequence_.group].members);
        if (ReductionsAgree() && IsAllToAll(CallAt(0)->kind) && has_all) CheckPairs();
      } else if (ReportDifference(keys) == Rule::kOrderDiffers) {
        return;  // The calls are only reordered, so later mismatches would repeat this finding.
      } else if (!IsUnanimous(counts_)) {
        return CheckFromTheEnd(std::ranges::min(counts_) - turn_);
      }
    }
  }

 private:
  const CallList& CallsOf(int participant) const {
    return ranks_[sequence_.ranks[participant]].collectives;
  }

  std::optional<int> NumberAt(int participant) const {
    const std::vector<int>& calls = sequence_.calls[participant];
    const std::size_t turn = walks_backward_ ? calls.size() - 1 - turn_ : turn_;
    return turn < calls.size() ? std::optional(calls[turn]) : std::nullopt;
  }

  // The participant's call at index `turn_`, without its node id. Null if it has no such call.
  const Collective* CallAt(int participant) const {
    const std::optional<int> call = NumberAt(participant);
    return call ? &CallsOf(participant).FormOf(*call) : nullptr;
  }

  NodeId NodeAt(int participant) const { return PlaceAt(participant).node.value_or(0); }

  std::uint64_t KeyOf(int participant, int call) const {
    return keys_[sequence_.ranks[participant]][CallsOf(participant).FormNumberOf(call)];
  }

  std::vector<std::uint64_t> Keys() const {
    return Collect([&](int participant) {
      const std::optional<int> call = NumberAt(participant);
      return call ? KeyOf(participant, *call) : 0;
    });
  }

  // Compares the last `turns` calls, which still match if a rank only skipped consecutive calls.
  void CheckFromTheEnd(std::size_t turns) {
    walks_backward_ = true;
    for (turn_ = 0; turn_ < turns; ++turn_) {
      if (IsUnanimous(Keys())) continue;
      const Sides sides = FindSides(Keys());
      return Report(sequence_.is_transfer ? Rule::kUnmatchedTransfer : Rule::kMissingCollective,
                    sides,
                    fmt::format("they also part at call {} from the end, where {}", turn_ + 1,
                                Describe(sides)));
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

  std::string Describe(Sides sides) const {
    return Describe(sides.usual) + " but " + Describe(sides.odd);
  }

  template <typename ValueOf>
  std::vector<std::uint64_t> Collect(const ValueOf& value_of) const {
    std::vector<std::uint64_t> values(participants_);
    for (int participant = 0; participant < participants_; ++participant) {
      values[participant] = value_of(participant);
    }
    return values;
  }

  static bool IsUnanimous(const std::vector<std::uint64_t>& values) {
    return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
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
    Sides sides = FindSides(keys);
    if (sequence_.is_transfer) {
      const std::string tally =
          IsUnanimous(counts_)
              ? ""
              : fmt::format("rank {} has {} for rank {}, which has {}; ", sequence_.ranks[0],
                            Counted(std::ssize(sequence_.calls[0]), "send"), sequence_.ranks[1],
                            Counted(std::ssize(sequence_.calls[1]), "receive"));
      Report(Rule::kUnmatchedTransfer, sides,
             fmt::format("{}at transfer {}, {}", tally, turn_ + 1, Describe(sides)));
      return Rule::kUnmatchedTransfer;
    }
    if (!IsUnanimous(counts_)) {
      if (const Sides by_count = FindSides(counts_);
          keys[by_count.odd] != keys[by_count.usual] || !sides.has_odd_one_out) {
        sides = by_count;
      }
      Report(Rule::kMissingCollective, sides,
             fmt::format(
                 "rank {} issues {} but rank {} issues {}; they part at collective {}, where {}",
                 sequence_.ranks[sides.usual],
                 Counted(std::ssize(sequence_.calls[sides.usual]), "collective"),
                 sequence_.ranks[sides.odd], counts_[sides.odd], turn_ + 1, Describe(sides)));
      return Rule::kMissingCollective;
    }
    const Rule rule = WhatDiffers(sides);
    Report(
        rule, sides,
        fmt::format("collective {} {}: {}", turn_ + 1,
                    rule == Rule::kOrderDiffers ? "is out of order" : "differs", Describe(sides)));
    return rule;
  }

  bool DiffersOnlyInOrder() const {
    return IsUnanimous(Collect([&](int participant) {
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
    // A rank that did not record the reduction is assumed to use the same one as the others.
    std::optional<Reduction> known;
    for (int participant = 0; participant < participants_ && !known; ++participant) {
      known = CallAt(participant)->reduction;
    }
    if (!known) return true;
    const auto reductions = Collect(
        [&](int participant) { return HashOf(CallAt(participant)->reduction.value_or(*known)); });
    for (int participant = 0; participant < participants_; ++participant) {
      match_.ranks[sequence_.ranks[participant]][sequence_.calls[participant][turn_]].reduction =
          known;
    }
    if (IsUnanimous(reductions)) return true;
    const Sides sides = FindSides(reductions);
    Report(Rule::kReductionDiffers, sides,
           fmt::format("collective {} differs: {}", turn_ + 1, Describe(sides)));
    return false;
  }

  // Whether all ranks of an all_to_all_single use the same even split. This takes linear time. An
  // even split lists no sizes, so checking each pair of ranks would be quadratic in the trace size.
  bool AllSplitEvenly() const {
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
    if (AllSplitEvenly()) return;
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
    // Blame a rank if it is the only one that appears in every mismatched pair.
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
  std::vector<std::uint64_t> counts_;  // How many calls each participant has.
  std::size_t turn_ = 0;
  bool walks_backward_ = false;
  bool has_differed_ = false;
};

// If exactly one rank appears in all of two or more errors, blames it in errors that blame no rank.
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
