#include "et/replicas/rank_pairs.h"

#include <algorithm>

namespace et {
namespace {

// Whether all members of the group get the same result.
bool HasOneResult(CollectiveKind kind) {
  const CollectiveInfo& info = Describe(kind);
  return info.inputs.part == Route::Part::kWhole && (info.outputs.members == Route::Members::kAll ||
                                                     info.outputs.members == Route::Members::kRoot);
}

}  // namespace

const Exchange* TracedJob::ExchangeOf(int rank, const TracedCall& call) const {
  const int index = exchanges.IndexOf({rank, call.call});
  return index != Exchanges::kUnplaced ? &exchanges.all()[index] : nullptr;
}

bool TracedJob::TakesPart(int peer, int rank, const TracedCall& call) const {
  const Exchange* const exchange = ExchangeOf(rank, call);
  return exchange != nullptr &&
         std::ranges::binary_search(exchange->calls, peer, {}, &CallRef::rank);
}

std::optional<Agreement> CompareDigests(const TracedJob& job, int rank, int peer, int parameter) {
  const int other = job[rank].same_parameters.In(job[peer].same_parameters, parameter);
  if (other == kNone) return std::nullopt;
  const auto is_comparable = [](const TracedParameter& one, const TracedParameter& another) {
    return one.is_settled && (another.is_settled || another.is_adjusted);
  };
  const TracedParameter& own = job[rank].parameters[parameter];
  const TracedParameter& peers = job[peer].parameters[other];
  if (!is_comparable(own, peers) && !is_comparable(peers, own)) return std::nullopt;
  const ParameterNote& a = job.ranks[rank].notes.parameters[parameter];
  const ParameterNote& b = job.ranks[peer].notes.parameters[other];
  if (!a.digest || !b.digest || a.digest->is_drawn != b.digest->is_drawn) return std::nullopt;
  if (a.digest != b.digest) return Agreement::kDiffers;
  return a.digest->is_drawn ? std::nullopt : std::optional(Agreement::kSame);
}

// Ranks may count steps differently, as with DDP's join(), so their collectives are the clock.
PairedDigests PairLaterSteps(const ReplicaNotes& own, const ReplicaNotes& peers) {
  const auto is_same_time = [](const LaterDigests& a, const LaterDigests& b) {
    std::size_t shared = 0;
    for (const auto& [group, count] : a.calls) {
      const auto other = b.calls.find(group);
      if (other != b.calls.end() && other->second != count) return false;
      shared += other != b.calls.end() ? 1 : 0;
    }
    return shared > 0;
  };
  static constexpr std::size_t kMostSteps = 256;
  const auto first_of = [](const ReplicaNotes& notes) {
    return std::span(notes.later).first(std::min(notes.later.size(), kMostSteps));
  };
  PairedDigests steps;
  for (const LaterDigests& step : first_of(own)) {
    std::vector<const LaterDigests*> matches;
    for (const LaterDigests& other : first_of(peers)) {
      if (is_same_time(step, other)) matches.push_back(&other);
    }
    // If the collectives have stopped, only the count of steps is left.
    if (matches.size() > 1) {
      std::erase_if(matches, [&](const LaterDigests* other) { return other->step != step.step; });
    }
    if (!matches.empty()) steps.emplace_back(&step, matches.front());
  }
  return steps;
}

Agreement RankPairs::Compare(int rank, int peer, TermIndex term) {
  constexpr int kDeepest = 256;  // Each stage of a pipeline asks the one before it.
  if (term == kNoTerm || rank == peer) return Agreement::kSame;
  Pair& pair = pairs_[{rank, peer}];
  if (term < std::ssize(pair.terms)) return pair.terms[term];
  if (pair.is_busy || depth_ >= kDeepest) return Agreement::kSame;
  pair.is_busy = true;
  ++depth_;
  while (std::ssize(pair.terms) <= term) pair.terms.push_back(CompareNext(rank, peer, pair.terms));
  --depth_;
  pair.is_busy = false;
  return pair.terms[term];
}

Agreement RankPairs::CompareNext(int rank, int peer, std::span<const Agreement> earlier) {
  const Lineage& lineage = job_[rank];
  const auto index = static_cast<TermIndex>(earlier.size());
  const Term& term = lineage.terms[index];
  if (term.kind == Term::Kind::kParameter) return CompareParameters(rank, peer, term.item);
  if (term.kind == Term::Kind::kCall) return CompareResults(rank, peer, index);
  if (term.kind >= Term::Kind::kInput) {
    const int other = lineage.same_readings.In(job_[peer].same_readings, term.item);
    if (other != kNone) {
      const bool are_equal =
          job_.ranks[rank].readings[term.item] == job_.ranks[peer].readings[other];
      return are_equal ? Agreement::kSame : Agreement::kDiffers;
    }
  }
  Agreement worst = Agreement::kSame;
  for (const TermIndex input : lineage.InputsOf(index)) {
    if (term.kind == Term::Kind::kEach && earlier[input] == Agreement::kSame) return earlier[input];
    worst = std::max(worst, earlier[input]);
  }
  return worst;
}

Agreement RankPairs::CompareParameters(int rank, int peer, int parameter) const {
  const ReplicaNotes& notes = job_.ranks[rank].notes;
  const auto has_peer = [&](std::int64_t set) {
    return std::ranges::binary_search(notes.rank_sets.at(set), peer);
  };
  if (std::ranges::any_of(notes.parameters[parameter].replicas, has_peer)) return Agreement::kSame;
  if (std::ranges::any_of(notes.parameters[parameter].shards, has_peer)) return Agreement::kDiffers;
  return CompareDigests(job_, rank, peer, parameter).value_or(Agreement::kSame);
}

// If the ranks are in different groups, their results differ as what the groups' members sent does.
// This rank and the member in its position of the other group stand for all of them.
Agreement RankPairs::CompareResults(int rank, int peer, TermIndex index) {
  const Lineage& lineage = job_[rank];
  const Term& term = lineage.terms[index];
  const TracedCall& own = lineage.calls[term.item];
  const CollectiveKind kind = job_.FormOf(rank, own).kind;
  const std::span<const TermIndex> sent = lineage.InputsOf(index);
  if (term.Has(Term::kIsSent)) {
    if (job_.TakesPart(peer, rank, own)) return Agreement::kUnclear;
    return sent.empty() ? Agreement::kSame : Compare(rank, peer, sent.front());
  }
  if (IsTransfer(kind) && !own.feeds_layer) return Agreement::kUnclear;
  if (!IsTransfer(kind) && job_.TakesPart(peer, rank, own)) {
    return HasOneResult(kind) ? Agreement::kSame : Agreement::kDiffers;
  }
  const int counterpart = lineage.same_calls.In(job_[peer].same_calls, term.item);
  if (counterpart == kNone) return Agreement::kSame;
  const TracedCall& other = job_[peer].calls[counterpart];
  if (job_.ExchangeOf(rank, own) == nullptr || job_.ExchangeOf(peer, other) == nullptr) {
    return Agreement::kSame;
  }
  const Membership mine = job_.exchanges.MembershipOf({rank, own.call});
  const Membership theirs = job_.exchanges.MembershipOf({peer, other.call});
  if (mine.group_size != theirs.group_size) return Agreement::kSame;
  if (!IsTransfer(kind) && !HasOneResult(kind) && mine.position != theirs.position) {
    return Agreement::kDiffers;
  }
  if (IsTransfer(kind) || Describe(kind).outputs.members == Route::Members::kRoot) {
    return CompareSenders(rank, own, peer, other, term.Has(Term::kIsPart));
  }
  return sent.empty() ? Agreement::kSame
                      : Compare(rank, job_.MembersOf(peer, other)[mine.position], sent.front());
}

Agreement RankPairs::CompareSenders(int rank, const TracedCall& own, int peer,
                                    const TracedCall& other, bool is_part) {
  const auto sender_of = [&](int receiver, const TracedCall& call) -> const CallRef* {
    const Collective& form = job_.FormOf(receiver, call);
    const std::vector<CallRef>& calls = job_.ExchangeOf(receiver, call)->calls;
    const auto found = std::ranges::find_if(calls, [&](const CallRef& each) {
      return IsTransfer(form.kind) ? job_.exchanges.FormOf(each).kind == CollectiveKind::kSend
                                   : job_.exchanges.MembershipOf(each).position == form.root;
    });
    return found != calls.end() ? &*found : nullptr;
  };
  const CallRef* const sender = sender_of(rank, own);
  const CallRef* const other_sender = sender_of(peer, other);
  if (sender == nullptr || other_sender == nullptr) return Agreement::kSame;
  const std::vector<TracedCall>& calls = job_[sender->rank].calls;
  const auto order = [](const TracedCall& call) {
    return std::pair(call.is_next_steps, call.call);
  };
  const std::pair wanted(own.is_next_steps, sender->number);
  const auto sent = std::ranges::lower_bound(calls, wanted, {}, order);
  if (sent == calls.end() || order(*sent) != wanted) return Agreement::kSame;
  const bool is_scattered = job_.FormOf(rank, own).kind == CollectiveKind::kScatter;
  return Compare(sender->rank, other_sender->rank,
                 is_part || is_scattered ? sent->sent.part : sent->sent.whole);
}

}  // namespace et
