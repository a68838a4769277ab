#include "et/replay/exact_sums.h"

#include <ATen/EmptyTensor.h>
#include <ATen/record_function.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "et/backend/flat_tensors.h"
#include "et/comm/routing.h"
#include "et/driver/exact_shares.h"
#include "et/tensors/generator.h"

namespace et {
namespace {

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

// All members of an all-reduce get the same result, of the same inputs.
int Receiver(const PreparedComm& call, int member) {
  return IsInPlace(call.collective.kind) ? 0 : member;
}

ExactShares SharesOf(const PreparedComm& call, const at::Tensor& piece) {
  return {call.group_size(), piece.numel(), static_cast<DType>(piece.scalar_type())};
}

}  // namespace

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
        // Many members on one element may overflow a byte.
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

}  // namespace et
