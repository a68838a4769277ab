#pragma once

#include <cstdint>
#include <vector>

#include "et/backend/comm_backend.h"

namespace et {

// A call's tensors as contiguous 1-D tensors, which is the form that a Slice indexes. Each is a
// view of the original if possible, and a copy otherwise.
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

// Returns a view of `storage`. It calls no operator, so it is not traced and costs no dispatch.
at::Tensor ViewOfStorage(c10::Storage storage, at::ScalarType type, at::IntArrayRef shape,
                         at::IntArrayRef strides, std::int64_t offset);

// Runs any collective as one uneven all-to-all of bytes. This is the fallback for calls that a
// backend lacks, such as uneven lists and reductions of fp8 or int16. Each pair of members
// exchanges the slices that the collective routes between them, and any reduction is then done
// locally.
class ByteExchange {
 public:
  // Copies the inputs into `sent`.
  ByteExchange(const PreparedComm& call, const FlatTensors& tensors);

  // The all-to-all to launch in place of `call`, from `sent` to `received`.
  PreparedComm AsAllToAll(const PreparedComm& call) const;

  // Unpacks `received` into the call's original outputs. Call it after the all-to-all has ended.
  void Finish(const PreparedComm& call, const FlatTensors& tensors) const;

  at::Tensor sent;
  at::Tensor received;
  std::vector<std::int64_t> sent_bytes;  // For each member.
  std::vector<std::int64_t> received_bytes;
};

}  // namespace et
