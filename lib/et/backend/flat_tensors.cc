#include "et/backend/flat_tensors.h"

namespace et {
namespace {

at::Tensor Flatten(const at::Tensor& tensor) {
  const at::Tensor dense = (tensor.is_sparse() ? tensor.to_dense() : tensor).contiguous();
  return dense.as_strided({dense.numel()}, {1});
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

}  // namespace et
