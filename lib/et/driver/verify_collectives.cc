#include "et/driver/verify_collectives.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "et/comm/exchanges.h"

namespace et {
namespace {

// The dtype of each sample in the digest of a call that mixes dtypes. Empty for other calls.
std::vector<DType> SampleDTypes(const Collective& call) {
  std::vector<DType> dtypes;
  for (std::size_t i = 0; i < call.mixed_dtypes.size(); ++i) {
    if (Describe(call.mixed_dtypes[i]).kind == DTypeClass::kOpaque) continue;
    const auto count = std::min<std::int64_t>(call.out_numel.at(i), Digest::kSamplesOfEachTensor);
    dtypes.insert(dtypes.end(), count, call.mixed_dtypes[i]);
  }
  return dtypes;
}

// Returns nullopt if reducing `operands` in `dtype` can give `actual`, else the expected value.
std::optional<double> ExpectedInstead(Reduction reduction, const DTypeInfo& dtype,
                                      const std::vector<double>& operands, double actual) {
  auto [expected, tolerance] =
      ExpectedResult(reduction, dtype, operands, static_cast<int>(operands.size()));
  double magnitude = std::abs(expected);
  for (const double operand : operands) magnitude += std::abs(operand);
  if (dtype.kind == DTypeClass::kBool) expected = expected != 0 ? 1 : 0;
  // Accept any result where the order of reduction picks NaN or infinity, or can overflow float16.
  constexpr double kLargestHalf = 65504;
  if (!std::isfinite(magnitude) ||
      (!std::isfinite(actual) && dtype.item_size <= 2 && magnitude > kLargestHalf)) {
    return std::nullopt;
  }
  double error = std::abs(actual - expected);
  if (dtype.epsilon == 0) {
    if (reduction == Reduction::kAvg) error = std::abs(actual - std::trunc(expected));
    error = std::fmod(error, std::exp2(8 * dtype.item_size));  // Integers wrap around.
  }
  return error <= tolerance ? std::nullopt : std::optional(expected);
}

// What each participating rank sent and received in one collective, or in one send and its receive.
class Delivery {
 public:
  Delivery(std::span<const CallLog> ranks, const JobMatch& match,
           std::span<const RankResult> results, const Sequence& sequence, std::size_t turn)
      : sequence_(sequence) {
    for (std::size_t participant = 0; participant < sequence.ranks.size(); ++participant) {
      const int rank = sequence.ranks[participant];
      const int call = sequence.calls[participant][turn];
      sides_.push_back({ranks[rank].collectives[call], &results[rank].evidence.digests.at(call),
                        match.ranks[rank][call].membership.position});
    }
  }

  const Collective& call(std::size_t participant) const { return sides_[participant].call; }

  // Describes what is wrong with the data that `participant` received; nullopt if it is correct.
  std::optional<std::string> FaultAt(std::size_t participant) const {
    if (Reduces(call(participant).kind)) return ReductionFaultAt(participant);
    for (std::size_t from = 0; from < sides_.size(); ++from) {
      if (sequence_.is_transfer && from >= participant) {
        break;  // Data goes only from participant 0 to participant 1.
      }
      if (Sent(from, participant).hash != Received(participant, from).hash) {
        return fmt::format("did not deliver the data that rank {} sent", sequence_.ranks[from]);
      }
    }
    return std::nullopt;
  }

 private:
  struct Side {
    Collective call;
    const CallDigests* digests;
    int position;
  };

  const Digest& Sent(std::size_t from, std::size_t to) const {
    return sides_[from].digests->sent.at(sides_[to].position);
  }
  const Digest& Received(std::size_t to, std::size_t from) const {
    return sides_[to].digests->received.at(sides_[from].position);
  }

  std::optional<std::string> SampleFaultAt(std::size_t participant) const {
    const Digest& result = Received(participant, participant);
    Reduction reduction = Reduction::kSum;  // Only some members may have recorded the reduce op.
    for (const Side& side : sides_) reduction = side.call.reduction.value_or(reduction);
    std::vector<DType> dtypes = SampleDTypes(call(participant));
    dtypes.resize(result.samples.size(), call(participant).dtype);
    for (std::size_t sample = 0; sample < result.samples.size(); ++sample) {
      std::vector<double> operands;
      for (std::size_t from = 0; from < sides_.size(); ++from) {
        operands.push_back(Sent(from, participant).samples.at(sample));
      }
      if (const auto expected = ExpectedInstead(reduction, Describe(dtypes[sample]), operands,
                                                result.samples[sample])) {
        return fmt::format("gave {:g} where the members' inputs reduce to {:g}",
                           result.samples[sample], *expected);
      }
    }
    return std::nullopt;
  }

  // Checks a reduction's result. Samples can miss a single wrong element, so after an all-reduce,
  // where all results must be equal, a rank's hash must also agree with the majority's.
  std::optional<std::string> ReductionFaultAt(std::size_t participant) const {
    if (auto fault = SampleFaultAt(participant)) return fault;
    if (const std::string& fault = sides_[participant].digests->wrong_sum; !fault.empty()) {
      return fault;
    }
    if (!IsAllReduce(call(participant).kind)) return std::nullopt;
    int votes = 0;
    for (std::size_t other = 0; other < sides_.size(); ++other) {
      if (Received(other, other).hash == Received(participant, participant).hash) {
        ++votes;
      } else if (!SampleFaultAt(other)) {  // A rank known to be wrong has no vote.
        --votes;
      }
    }
    if (votes > 0) return std::nullopt;
    return "gave a result that differs from the other ranks'";
  }

  const Sequence& sequence_;
  std::vector<Side> sides_;
};

}  // namespace

std::vector<std::int64_t> VerifyCollectives(std::span<const CallLog> ranks, const JobMatch& match,
                                            std::span<const RankResult> results,
                                            Findings& findings) {
  std::vector<std::int64_t> verified(ranks.size());
  const Exchanges exchanges(ranks, match);
  for (const Sequence& sequence : exchanges.sequences()) {
    for (std::size_t turn = 0; turn < sequence.calls.front().size(); ++turn) {
      const Delivery exchange(ranks, match, results, sequence, turn);
      for (std::size_t participant = 0; participant < sequence.ranks.size(); ++participant) {
        const std::optional<std::string> fault = exchange.FaultAt(participant);
        if (!fault) {
          ++verified[sequence.ranks[participant]];
          continue;
        }
        findings.Add({.rule = Rule::kWrongCollectiveResult,
                      .place = {sequence.ranks[participant], exchange.call(participant).node},
                      .message = ToText(exchange.call(participant)) + " " + *fault});
      }
    }
  }
  return verified;
}

}  // namespace et
