#pragma once

#include <span>
#include <vector>

#include "et/backend/comm_backend.h"

namespace et {

// A call's tensors as contiguous ones of one dimension, which is how slices count elements. Each
// is a view where it can be, and a copy otherwise.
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

  // Brings the outputs that were copied up to date.
  void CopyBack() const;

 private:
  IoTensors original_;
  IoTensors flat_;
};

at::Tensor AsBytes(const at::Tensor& flat);

// Runs no operator, so it is not recorded and costs no dispatch.
at::Tensor ViewOfStorage(c10::Storage storage, at::ScalarType type, at::IntArrayRef shape,
                         at::IntArrayRef strides, std::int64_t offset);

}  // namespace et
