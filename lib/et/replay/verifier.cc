#include "et/replay/verifier.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <cmath>

#include "et/backend/flat_tensors.h"
#include "et/replay/exact_sums.h"
#include "et/tensors/digest.h"

namespace et {
namespace {

// One digest for each member. Most collectives route the same slices to all of them.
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
      // Masks are made of infinities, but no healthy job makes a NaN.
      if (std::isnan(sample)) ++result_.evidence.non_finite_outputs;
      if (!std::isfinite(sample)) continue;
      // A mask may also be the lowest double, two of which would overflow the sum.
      const double bounded = std::clamp(sample, -1e300, 1e300);
      checksum.sum += bounded;
      checksum.magnitude += std::abs(bounded);
    }
  }
  result_.evidence.checksums.push_back(checksum);
}

void Verifier::CheckCarriesCompute(const Step& step, std::span<const ValueIndex> values,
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
  CheckCarriesCompute(step, step.inputs, tensors.inputs);
  CheckCarriesCompute(step, step.outputs, tensors.outputs);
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
