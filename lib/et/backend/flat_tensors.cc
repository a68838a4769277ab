#include "et/backend/flat_tensors.h"

#include "et/base/numbers.h"

namespace et {
namespace {

at::Tensor Flatten(const at::Tensor& tensor) {
  if (tensor.layout() == at::kStrided && tensor.dim() == 1 && tensor.stride(0) == 1) {
    return tensor;
  }
  const at::Tensor dense = (tensor.is_sparse() ? tensor.to_dense() : tensor).contiguous();
  return dense.as_strided({dense.numel()}, {1});
}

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

FlatTensors::FlatTensors(const IoTensors& tensors) : original_(tensors) {
  for (const at::Tensor& input : tensors.inputs) flat_.inputs.push_back(Flatten(input));
  for (const at::Tensor& output : tensors.outputs) {
    const std::size_t index = flat_.outputs.size();
    const bool is_input = index < tensors.inputs.size() && output.is_same(tensors.inputs[index]);
    flat_.outputs.push_back(is_input ? flat_.inputs[index] : Flatten(output));
  }
}

void FlatTensors::CopyBack() const {
  for (std::size_t i = 0; i < flat_.outputs.size(); ++i) {
    const at::Tensor& output = original_.outputs[i];
    if (output.is_sparse()) {
      output.copy_(flat_.outputs[i].view(output.sizes()).to_sparse(output.sparse_dim()));
    } else if (!output.is_contiguous()) {
      output.copy_(flat_.outputs[i].view(output.sizes()));
    }
  }
}

at::Tensor AsBytes(const at::Tensor& flat) { return flat.view(at::kByte); }

at::Tensor ViewOfStorage(c10::Storage storage, at::ScalarType type, at::IntArrayRef shape,
                         at::IntArrayRef strides, std::int64_t offset) {
  const c10::DispatchKeySet keys(c10::computeDispatchKey(type, at::kStrided, storage.device()));
  at::Tensor view = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys,
                                                             c10::scalarTypeToTypeMeta(type));
  view.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides, offset);
  return view;
}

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
