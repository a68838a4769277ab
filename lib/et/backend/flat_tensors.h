#pragma once

#include <span>
#include <vector>

#include "et/backend/comm_backend.h"

namespace et {

// A call's tensors flattened to contiguous 1-D tensors, in which a Slice counts its elements. Each
// is a view of the original if possible, and a copy otherwise.
class FlatTensors {
 public:
  explicit FlatTensors(const IoTensors& tensors);

  const std::vector<at::Tensor>& inputs() const { return flat_.inputs; }
  const std::vector<at::Tensor>& outputs() const { return flat_.outputs; }

  at::Tensor Input(const Slice& slice) const {
    return inputs()[slice.tensor].narrow(0, slice.offset, slice.count);
  }
  at::Tensor Output(const Slice& slice) const {
    return outputs()[slice.tensor].narrow(0, slice.offset, slice.count);
  }

  // Writes each output that is a copy back to its original tensor.
  void CopyBack() const;

 private:
  IoTensors original_;
  IoTensors flat_;
};

at::Tensor AsBytes(const at::Tensor& flat);

// Makes the view without calling an operator, so it is not recorded and costs no dispatch.
at::Tensor ViewOfStorage(c10::Storage storage, at::ScalarType type, at::IntArrayRef shape,
                         at::IntArrayRef strides, std::int64_t offset);

}  // namespace et
