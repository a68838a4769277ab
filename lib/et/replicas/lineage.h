#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "et/plan/plan.h"

namespace et {

using TermIndex = std::int32_t;
// A value that is computed from nothing that is known to differ between ranks, such as a constant.
inline constexpr TermIndex kNoTerm = -1;

// Says what a value is computed from. A term's inputs come before it.
struct Term {
  enum class Kind : std::uint8_t {
    kAny,        // It differs between two ranks if any of its inputs does.
    kEach,       // An unknown part of several packed tensors, so it differs if they all do.
    kParameter,  // `item` indexes Lineage::parameters.
    kCall,       // A collective's result. `item` indexes Lineage::calls.
    // For the rest, `item` indexes RankLineage::readings.
    kInput,   // A tensor with a digest. Its input is what else is known of it.
    kRandom,  // A generator's state.
    kNumber,  // Python's floats in an update.
    kSlice,   // The offset of a view.
  };
  enum Flag : std::uint8_t {
    // Terms inherit these two from their inputs, up to a write to a parameter.
    kFromLayer = 1U << 0U,
    kFromGradient = 1U << 1U,
    kIsGradient = 1U << 2U,  // A backward function made it.
    kIsScalar = 1U << 3U,
    kIsWeight = 1U << 4U,  // It was written to a parameter.
    kIsPart = 1U << 5U,    // For kCall: it stands for an unknown part of what was sent.
    kIsSent = 1U << 6U,    // For kCall: it is the rank's own input to an all-gather.
  };

  Kind kind = Kind::kAny;
  std::uint8_t flags = 0;
  std::int32_t place = kNone;
  std::int32_t item = kNone;
  std::int32_t first_input = 0;
  std::int32_t input_count = 0;

  bool Has(Flag flag) const { return (flags & flag) != 0; }
  bool operator==(const Term&) const = default;
};

// What some bytes of a storage hold.
struct Holding {
  TermIndex whole = kNoTerm;
  TermIndex part = kNoTerm;  // For any part of them. It differs only if they pack several tensors.
  std::uint64_t recipe = 0;  // A hash of the operators, lines and parameters that led to them.
  // The last operator that did more than copy or scale them, or the parameter that they are.
  std::int32_t maker = kNone;  // An index into Lineage::names.
  std::int32_t place = kNone;

  bool operator==(const Holding&) const = default;
};

struct TracedCall {
  struct Piece {
    std::int64_t offset = 0;  // In elements, over all of the call's inputs.
    Holding holding;

    bool operator==(const Piece&) const = default;
  };

  int call = 0;  // An index into the rank's CallLog.
  std::int32_t place = kNone;
  Holding sent;
  std::vector<Piece> pieces;  // Only where all members must send the same things.
  bool is_next_steps = false;
  bool is_in_backward = false;  // A backward function issues it, and not a hook or the job.
  bool feeds_layer = false;
  // It carries activations or their gradients, so its members compute one model together.
  bool is_model_parallel = false;
  bool is_functional = false;  // As those of DTensor are.
  // An all-reduce of gradients whose result only goes into this later one. An index into `calls`.
  int reduced_again_by = kNone;

  bool operator==(const TracedCall&) const = default;
};

struct TracedParameter {
  std::int32_t name = kNone;
  std::int64_t bytes = 0;
  std::int32_t place = kNone;   // Of its first use.
  TermIndex updated = kNoTerm;  // What the next step computes with. None if it is not written.
  // False if the step ended with the update half done, as between ZeRO's step and its all-gather.
  bool is_settled = true;
  // It is unsettled only by a change of its own values after the update, as when it is clamped.
  bool is_adjusted = false;
  bool is_gathered = false;

  bool operator==(const TracedParameter&) const = default;
};

struct TracedBranch {
  TermIndex value = kNoTerm;
  int call = kNone;  // None if it did not run.
  std::int32_t place = kNone;

  bool operator==(const TracedBranch&) const = default;
};

// Finds an item's counterpart on another rank: the one from the same site, at the same turn. If the
// ranks have other numbers of items from that site, none has a counterpart.
class Counterparts {
 public:
  Counterparts() = default;
  explicit Counterparts(std::span<const std::uint64_t> sites);

  // The index in `other` of this one's `item`, or kNone.
  int In(const Counterparts& other, int item) const;
  bool operator==(const Counterparts& other) const { return keys_ == other.keys_; }

 private:
  std::vector<std::uint64_t> keys_;
  std::unordered_map<std::uint64_t, int> items_;
};

// What each value of a rank's step is computed from. Ranks that run the same program share one.
struct Lineage {
  std::vector<Term> terms;
  std::vector<TermIndex> inputs;
  std::vector<TracedParameter> parameters;  // Parallel to ReplicaNotes::parameters.
  // The rank's calls in order. Then those that finish an update, as the next step repeats them.
  std::vector<TracedCall> calls;
  std::vector<TracedBranch> branches;
  Counterparts same_parameters;
  Counterparts same_calls;
  Counterparts same_readings;
  std::vector<SourceLocation> places;
  std::vector<std::string> names;

  std::span<const TermIndex> InputsOf(TermIndex term) const {
    return std::span(inputs).subspan(terms[term].first_input, terms[term].input_count);
  }
  const SourceLocation* FindPlace(std::int32_t place) const {
    return place != kNone ? &places[place] : nullptr;
  }
  bool operator==(const Lineage&) const = default;
};

struct RankLineage {
  std::shared_ptr<const Lineage> lineage;  // Null if the rank's files lack the facts.
  std::vector<std::uint64_t> readings;     // What this rank had at the terms that name one.
  ReplicaNotes notes;                      // Without its digests and branches.
  bool ran_on_gpu = false;
  bool is_dry_run = false;
};

RankLineage TraceLineage(const Plan& plan);

}  // namespace et
