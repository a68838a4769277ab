#include "et/replay/verifier.h"

#include <ATen/EmptyTensor.h>
#include <ATen/record_function.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "et/backend/flat_tensors.h"
#include "et/driver/verify_collectives.h"
#include "et/tensors/digest.h"

namespace et {
namespace {

// Whether the call sums or averages real numbers and its inputs are contiguous, as they always are
// in comm-only mode.
bool IsSumOfReals(const PreparedComm& call, const IoTensors& tensors) {
  const auto is_summed = [&](const at::Tensor& tensor) {
    const auto dtype = static_cast<DType>(tensor.scalar_type());
    return tensor.layout() == at::kStrided && tensor.is_contiguous() &&
           (IsFloat(dtype) || (IsInteger(dtype) && call.reduction == Reduction::kSum));
  };
  return Reduces(call.collective.kind) &&
         (call.reduction == Reduction::kSum || call.reduction == Reduction::kAvg) &&
         std::ranges::all_of(tensors.inputs, is_summed);
}

// Returns the `receiver` to pass to ExactShares. It is 0 for all members of an all-reduce, because
// they get the same result from the same inputs.
int Receiver(const PreparedComm& call, int member) {
  return IsInPlace(call.collective.kind) ? 0 : member;
}

ExactShares SharesOf(const PreparedComm& call, const at::Tensor& piece) {
  return {call.group_size(), piece.numel(), static_cast<DType>(piece.scalar_type())};
}

// Overwrites the inputs of a sum or average with this rank's ExactShares.
void WriteExactShares(const PreparedComm& call, const IoTensors& tensors) {
  if (!IsSumOfReals(call, tensors)) return;
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  const FlatTensors flat({.inputs = tensors.inputs});
  std::vector<Slice> previous;
  for (int member = 0; member < call.group_size(); ++member) {
    const std::vector<Slice> slices = InputsSentTo(call.collective, call.membership, member);
    if (std::exchange(previous, slices) == slices) continue;
    for (const Slice& slice : slices) {
      const at::Tensor piece = flat.Input(slice);
      const ExactShares shares = SharesOf(call, piece);
      const at::Tensor block = at::detail::empty_cpu({shares.period()}, at::kDouble);
      for (std::int64_t element = 0; element < shares.period(); ++element) {
        block.data_ptr<double>()[element] =
            shares.Share(call.membership.position, Receiver(call, member), element);
      }
      Tile(piece, AsBytes(block.to(piece.options())));
    }
  }
}

// Describes the first wrong element of the result of a sum or average. Empty if all are right.
std::string FindWrongSum(const PreparedComm& call, const IoTensors& tensors) {
  constexpr std::int64_t kChunk = 1 << 20;
  if (!IsSumOfReals(call, tensors)) return "";
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  const FlatTensors flat({.outputs = tensors.outputs});
  const int own = call.membership.position;
  for (const Slice& slice : OutputsReceivedFrom(call.collective, call.membership, own)) {
    const at::Tensor piece = flat.Output(slice);
    const ExactShares shares = SharesOf(call, piece);
    std::vector<Expectation> expected;
    for (std::int64_t element = 0; element < std::min(shares.period(), slice.count); ++element) {
      expected.push_back(shares.Expect(call.reduction, Receiver(call, own), element));
    }
    for (std::int64_t first = 0; first < slice.count; first += kChunk) {
      const at::Tensor chunk =
          piece.narrow(0, first, std::min(kChunk, slice.count - first)).cpu().to(at::kDouble);
      std::int64_t element = first;
      for (const double actual : std::span(chunk.const_data_ptr<double>(), chunk.numel())) {
        const auto [value, tolerance] = expected[element % shares.period()];
        // The sum over many members may overflow a one-byte dtype.
        const bool overflows = piece.element_size() == 1 && value > 127;
        if (!(std::abs(actual - value) <= tolerance) && !overflows) {
          return fmt::format("gave {:g} at element {}, where the members' inputs reduce to {:g}",
                             actual, element, value);
        }
        ++element;
      }
    }
  }
  return "";
}

// Returns a digest of the slices exchanged with each member. Repeated slices reuse the last digest.
template <typename Route, typename Cut>
std::vector<Digest> DigestByMember(const PreparedComm& call, const Route& route, const Cut& cut) {
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  std::vector<Digest> digests;
  std::vector<Slice> previous;
  for (int member = 0; member < call.group_size(); ++member) {
    std::vector<Slice> slices = route(call.collective, call.membership, member);
    if (member > 0 && slices == previous) {
      digests.push_back(digests.back());
      continue;
    }
    std::vector<at::Tensor> pieces(slices.size());
    std::ranges::transform(slices, pieces.begin(), cut);
    digests.push_back(DigestOf(pieces, Reduces(call.collective.kind)));
    previous = std::move(slices);
  }
  return digests;
}

}  // namespace

Verifier::Verifier(const Plan& plan, RankResult& result, bool uses_exact_shares)
    : plan_(plan),
      result_(result),
      uses_exact_shares_(uses_exact_shares),
      produced_(plan.storages.size()) {
  result.evidence.digests.resize(plan.comms.collectives.size());
}

void Verifier::AfterOperator(const Step& step, const Frame& frame) {
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  const Node& node = plan_.NodeOf(step);
  ValueList results = step.outputs;
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.accesses[i] >= Access::kUpdate) results.push_back(step.inputs[i]);
  }
  const bool computes_nothing = OnlyAllocates(node) || OnlyViews(node);
  Checksum checksum{.node = node.id,
                    .is_from_library = !IsBuiltIn(node) && step.kind == Step::Kind::kOperator};
  for (const ValueIndex value : results) {
    if (value == kNone) continue;
    const void*& produced = produced_[plan_.StorageOf(value)];
    if (produced == nullptr && frame[value].has_storage()) {
      produced = frame[value].storage().unsafeGetStorageImpl();
    }
    if (computes_nothing) continue;
    constexpr int kSamples = 8;
    for (const double sample : SampleElements(frame[value], kSamples)) {
      // Count only NaNs as bad outputs, because attention masks contain infinities.
      if (std::isnan(sample)) ++result_.evidence.non_finite_outputs;
      if (!std::isfinite(sample)) continue;
      // Clamp, because a mask may hold the lowest double, and two of those would overflow the sum.
      const double bounded = std::clamp(sample, -1e300, 1e300);
      checksum.sum += bounded;
      checksum.magnitude += std::abs(bounded);
    }
  }
  result_.evidence.checksums.push_back(checksum);
}

void Verifier::CheckSharesComputeStorage(const Step& step, std::span<const ValueIndex> values,
                                         std::span<const at::Tensor> tensors) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const StorageIndex storage = plan_.StorageOf(values[i]);
    if (produced_[storage] == nullptr || !HasData(*plan_.values[values[i]].tensor)) continue;
    if (tensors[i].storage().unsafeGetStorageImpl() == produced_[storage]) continue;
    result_.findings.Add(Rule::kDetachedBuffer, plan_.NodeOf(step).id,
                         ToText(plan_.comms.collectives[step.call]) +
                             " was given a buffer that is not the one compute wrote");
  }
}

void Verifier::BeforeLaunch(const Step& step, const PreparedComm& call, const IoTensors& tensors) {
  CheckSharesComputeStorage(step, step.inputs, tensors.inputs);
  CheckSharesComputeStorage(step, step.outputs, tensors.outputs);
  if (uses_exact_shares_) WriteExactShares(call, tensors);
  const FlatTensors flat({.inputs = tensors.inputs});
  result_.evidence.digests[step.call].sent =
      DigestByMember(call, InputsSentTo, [&](const Slice& slice) { return flat.Input(slice); });
}

void Verifier::AfterWait(const Step& step, const PreparedComm& call, const IoTensors& tensors) {
  if (uses_exact_shares_) {
    result_.evidence.digests[step.call].wrong_sum = FindWrongSum(call, tensors);
  }
  const FlatTensors flat({.outputs = tensors.outputs});
  result_.evidence.digests[step.call].received = DigestByMember(
      call, OutputsReceivedFrom, [&](const Slice& slice) { return flat.Output(slice); });
}

}  // namespace et
