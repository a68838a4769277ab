#pragma once

#include "et/replicas/rank_pairs.h"

namespace et {

// How a difference between two ranks gets into a parameter's update.
struct DriftCause {
  enum class Kind : std::uint8_t {
    kUnseen,    // The update agrees, so the values differed before it.
    kGradient,  // A gradient that was not reduced over both ranks.
    kScale,     // One number that is computed from such values, as a norm is.
    kDirect,    // `source` itself.
  };

  Kind kind = Kind::kUnseen;
  std::int32_t place = kNone;
  TermIndex source = kNoTerm;         // The term at which the difference begins.
  std::int32_t source_place = kNone;  // Where that is first computed with.
  bool is_of_data =
      false;  // `source` is the rank's own batch, or what an earlier stage made of it.
  int local_gradients = 0;
  const TracedCall* reduction = nullptr;  // Of other gradients in the update, over both ranks.
};

// The first place that takes part in the update of `own` and not in that of `other`, which is its
// replica on another rank. kNone if there is none after the backward pass and the last collective.
std::int32_t FindPlaceOfOnly(const Lineage& lineage, const TracedParameter& own,
                             const Lineage& others_lineage, const TracedParameter& other);

class CauseFinder {
 public:
  CauseFinder(const TracedJob& job, RankPairs& pairs, int rank, int peer)
      : job_(job), lineage_(job[rank]), pairs_(pairs), rank_(rank), peer_(peer) {}

  DriftCause Of(const TracedParameter& parameter);

 private:
  // A source of a difference, and the term that takes it in.
  struct Entry {
    int weight = 0;  // The rank's own data explains best, and then the latest entry.
    TermIndex taker = kNoTerm;
    TermIndex source = kNoTerm;

    auto operator<=>(const Entry&) const = default;
  };

  bool Differs(TermIndex term) { return pairs_.Differs(rank_, peer_, term); }
  bool IsData(TermIndex term) const;
  int WeightOf(TermIndex term) const;
  bool IsSource(TermIndex term);
  Entry EntryOf(TermIndex term);

  const TracedJob& job_;
  const Lineage& lineage_;
  RankPairs& pairs_;
  int rank_;
  int peer_;
  std::vector<Entry> entries_;  // For each term, as far as they were asked for.
};

}  // namespace et
