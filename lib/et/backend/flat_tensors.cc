#include "et/backend/flat_tensors.h"

namespace et {
namespace {

at::Tensor Flatten(const at::Tensor& tensor) {
  if (tensor.layout() == at::kStrided && tensor.dim() == 1 && tensor.stride(0) == 1) {
    return tensor;
  }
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

at::Tensor ViewOfStorage(c10::Storage storage, at::ScalarType type, at::IntArrayRef shape,
                         at::IntArrayRef strides, std::int64_t offset) {
  const c10::DispatchKeySet keys(c10::computeDispatchKey(type, at::kStrided, storage.device()));
  at::Tensor view = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys,
                                                             c10::scalarTypeToTypeMeta(type));
  view.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides, offset);
  return view;
}

}  // namespace et
