#include "et/backend/byte_exchange.h"

#include "et/base/numbers.h"

namespace et {
namespace {

at::Tensor Combine(Reduction reduction, const at::Tensor& a, const at::Tensor& b) {
  switch (reduction) {
    case Reduction::kProduct:
      return a.mul(b);
    case Reduction::kMin:
      return a.minimum(b);
    case Reduction::kMax:
      return a.maximum(b);
    case Reduction::kBitAnd:
      return a.bitwise_and(b);
    case Reduction::kBitOr:
      return a.bitwise_or(b);
    case Reduction::kBitXor:
      return a.bitwise_xor(b);
    default:
      return a.add(b);
  }
}

// Types such as fp8 and int16 have few arithmetic kernels, so they are reduced in a wider type.
at::Tensor Widened(const at::Tensor& bytes, at::ScalarType type) {
  const at::ScalarType wide = c10::isFloatingType(type)  ? at::kFloat
                              : c10::isComplexType(type) ? at::kComplexDouble
                                                         : at::kLong;
  return bytes.clone().view(type).to(wide);
}

}  // namespace

ByteExchange::ByteExchange(const PreparedComm& call, const FlatTensors& tensors) {
  std::vector<at::Tensor> pieces;
  for (int member = 0; member < call.group_size(); ++member) {
    sent_bytes.push_back(0);
    for (const Slice& slice : InputsSentTo(call.collective, call.membership, member)) {
      pieces.push_back(AsBytes(tensors.Input(slice)));
      sent_bytes.back() += pieces.back().numel();
    }
    received_bytes.push_back(0);
    for (const Slice& slice : OutputsReceivedFrom(call.collective, call.membership, member)) {
      received_bytes.back() += slice.count * tensors.outputs()[slice.tensor].element_size();
    }
  }
  const at::Tensor prototype =
      AsBytes((tensors.inputs().empty() ? tensors.outputs() : tensors.inputs()).front());
  sent = prototype.new_empty({Sum(sent_bytes)});
  received = prototype.new_empty({Sum(received_bytes)});
  std::int64_t offset = 0;
  for (const at::Tensor& piece : pieces) {
    sent.narrow(0, offset, piece.numel()).copy_(piece);
    offset += piece.numel();
  }
}

PreparedComm ByteExchange::AsAllToAll(const PreparedComm& call) const {
  return {.collective = {.kind = CollectiveKind::kAllToAllSingle, .dtype = DType::kUInt8},
          .group = call.group,
          .membership = call.membership,
          .send_counts = sent_bytes,
          .receive_counts = received_bytes};
}

void ByteExchange::Finish(const PreparedComm& call, const FlatTensors& tensors) const {
  std::vector<at::Tensor> totals;
  std::int64_t offset = 0;
  for (int member = 0; member < call.group_size(); ++member) {
    std::size_t piece = 0;
    for (const Slice& slice : OutputsReceivedFrom(call.collective, call.membership, member)) {
      const at::Tensor output = tensors.Output(slice);
      const at::Tensor bytes = received.narrow(0, offset, slice.count * output.element_size());
      offset += bytes.numel();
      if (!Reduces(call.collective.kind)) {
        AsBytes(output).copy_(bytes);
        continue;
      }
      const at::Tensor operand = Widened(bytes, output.scalar_type());
      if (member == 0) totals.push_back(operand);
      at::Tensor& total = totals[piece++];
      if (member > 0) total = Combine(call.reduction, total, operand);
      if (member + 1 == call.group_size()) {
        output.copy_(call.reduction == Reduction::kAvg ? total.div(call.group_size()) : total);
      }
    }
  }
  tensors.CopyBack();
}

}  // namespace et
