#include "et/replicas/drift.h"

#include <algorithm>

namespace et {
namespace {

struct Peer {
  Peer(const TracedJob& job, int first, int own)
      : rank(own),
        pairs(job),
        causes(job, pairs, first, own),
        later(PairLaterSteps(job.ranks[first].notes, job.ranks[own].notes)) {}

  int rank;
  RankPairs pairs;
  CauseFinder causes;
  PairedDigests later;
};

// Returns 0 unless the parameter still differed when it was last read.
std::int64_t FindLaterDifference(const PairedDigests& steps, std::size_t own, std::size_t other) {
  std::int64_t first = 0;
  for (const auto& [a, b] : steps) {
    if (own >= a->digests.size() || other >= b->digests.size() || a->digests[own] < 0 ||
        b->digests[other] < 0) {
      continue;
    }
    if (a->digests[own] == b->digests[other]) {
      first = 0;
    } else if (first == 0) {
      first = std::max(a->step, b->step);
    }
  }
  return first;
}

class DriftCheck {
 public:
  DriftCheck(const TracedJob& job, const ReplicaGroup& group, bool has_swaps)
      : has_swaps_(has_swaps),
        job_(job),
        group_(group),
        rank_(group.ranks.front()),
        lineage_(job[rank_]) {}

  std::vector<Drift> Run() && {
    std::vector<int> open = group_.parameters;
    std::ranges::stable_sort(open, std::greater(),
                             [&](int parameter) { return lineage_.parameters[parameter].bytes; });
    const std::size_t count = open.size();
    for (const int rank : std::span(group_.ranks).subspan(1)) {
      Peer peer(job_, rank_, rank);
      std::erase_if(open, [&](int parameter) { return Judge(parameter, peer); });
    }
    const auto is_updated = [&](int parameter) {
      return lineage_.parameters[parameter].updated != kNoTerm;
    };
    if (group_.may_hold_shards &&
        (drifting_by_data_ < std::max<std::size_t>(2, ((count - open.size()) / 2) + 1) ||
         std::ranges::any_of(open, is_updated))) {
      return {};
    }
    std::vector<Drift> drifts;
    for (auto& [reason, drift] : drifts_) drifts.push_back(std::move(drift));
    for (auto& [is_later, drift] : unproven_) drifts.push_back(std::move(drift));
    return drifts;
  }

 private:
  // Equal values after the step overrule the lineage, which does not know that x - x is 0.
  bool Judge(int parameter, Peer& peer) {
    const TracedParameter& own = lineage_.parameters[parameter];
    const int counterpart = lineage_.same_parameters.In(job_[peer.rank].same_parameters, parameter);
    if (counterpart == kNone) return false;
    const TracedParameter& other = job_[peer.rank].parameters[counterpart];
    const std::optional<Agreement> measured = CompareDigests(job_, rank_, peer.rank, parameter);
    Drift found{.peer = peer.rank};
    const bool is_seen = own.bytes == other.bytes &&
                         (own.updated != kNoTerm || other.updated != kNoTerm) &&
                         (measured ? measured == Agreement::kDiffers
                                   : peer.pairs.Differs(rank_, peer.rank, own.updated));
    if (is_seen) {
      found.cause = peer.causes.Of(own);
    } else if (job_.ranks[rank_].is_dry_run) {
      return JudgeHistories(parameter, counterpart, peer, /*has_values=*/measured.has_value());
    } else if (measured == Agreement::kSame) {
      found.later_step = FindLaterDifference(peer.later, parameter, counterpart);
      if (found.later_step == 0) return false;
      found.cause = {.place = own.place, .reduction = peer.causes.Of(own).reduction};
    } else {
      return false;
    }
    const DriftCause& cause = found.cause;
    const bool is_local = cause.kind == DriftCause::Kind::kGradient;
    if (MayBeHealthy(cause) || (has_swaps_ && cause.source == kNoTerm)) return false;
    if (group_.may_hold_shards) {
      const auto& initial = job_.ranks[rank_].notes.parameters[parameter].initial;
      if (!is_local || !initial ||
          initial != job_.ranks[peer.rank].notes.parameters[counterpart].initial) {
        return false;
      }
    }
    if (cause.is_of_data) ++drifting_by_data_;
    const std::tuple reason(cause.kind,
                            is_local ? cause.reduction != nullptr : found.later_step != 0,
                            is_local && cause.is_of_data ? kNone : cause.source_place);
    drifts_.try_emplace(reason, found).first->second.parameters.push_back(parameter);
    return true;
  }

  bool JudgeHistories(int parameter, int counterpart, Peer& peer, bool has_values) {
    const TracedParameter& own = lineage_.parameters[parameter];
    const TracedParameter& other = job_[peer.rank].parameters[counterpart];
    const ReplicaNotes& notes = job_.ranks[rank_].notes;
    if (group_.may_hold_shards || has_swaps_ || notes.is_first_step || own.bytes != other.bytes ||
        (!own.is_settled && !own.is_adjusted) || (!other.is_settled && !other.is_adjusted) ||
        peer.pairs.Compare(rank_, peer.rank, own.updated) != Agreement::kSame) {
      return false;
    }
    const auto& history = notes.parameters[parameter].history;
    const auto& others = job_.ranks[peer.rank].notes.parameters[counterpart].history;
    if (!history || !others) return false;
    Drift found{.peer = peer.rank, .is_unproven = true, .changing_rank = rank_};
    if (history == others) {
      found.later_step = FindLaterDifference(peer.later, parameter, counterpart);
      if (found.later_step == 0) return false;
    } else if (has_values) {
      return false;
    } else {
      found.cause.place = FindPlaceOfOnly(lineage_, own, job_[peer.rank], other);
      if (found.cause.place == kNone) {
        found.cause.place = FindPlaceOfOnly(job_[peer.rank], other, lineage_, own);
        found.changing_rank = peer.rank;
      }
      // A job that keeps its replicas equal by hand has many ways to give them their first values.
      if (found.cause.place == kNone && !group_.is_declared) return false;
    }
    unproven_.try_emplace(found.later_step != 0, found)
        .first->second.parameters.push_back(parameter);
    return true;
  }

  bool MayBeHealthy(const DriftCause& cause) const {
    const RankLineage& rank = job_.ranks[rank_];
    const bool is_scattered = cause.kind == DriftCause::Kind::kDirect &&
                              lineage_.terms[cause.source].kind == Term::Kind::kCall;
    const bool is_unseen = cause.kind == DriftCause::Kind::kUnseen;
    // ZeRO gathers the updated shards after the optimizer's step, which only a later step shows.
    if (rank.notes.is_first_step && (is_scattered || is_unseen)) return true;
    // Ranks that each compute the same gradient on a GPU may round it differently.
    if (is_unseen && rank.ran_on_gpu && cause.reduction == nullptr) return true;
    return is_scattered && !group_.is_declared;
  }

  bool has_swaps_;
  const TracedJob& job_;
  const ReplicaGroup& group_;
  int rank_;
  const Lineage& lineage_;
  std::size_t drifting_by_data_ = 0;
  std::map<std::tuple<DriftCause::Kind, bool, std::int32_t>, Drift> drifts_;
  std::map<bool, Drift> unproven_;
};

}  // namespace

std::vector<Drift> FindDrifts(const TracedJob& job, const ReplicaGroup& group, bool has_swaps) {
  return DriftCheck(job, group, has_swaps).Run();
}

}  // namespace et
