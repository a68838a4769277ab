#pragma once

#include <cstdint>
#include <vector>

#include "et/backend/flat_tensors.h"

namespace et {

// Any collective as one uneven all-to-all of bytes, for what a backend lacks: uneven lists, and
// reductions of types such as fp8 and int16. Each pair of members exchanges the slices that the
// collective routes between them, and a reduction is then done locally.
class ByteExchange {
 public:
  // Packs the inputs.
  ByteExchange(const PreparedComm& call, const FlatTensors& tensors);

  // The all-to-all that stands for `call`, from `sent` to `received`.
  PreparedComm AsAllToAll(const PreparedComm& call) const;

  // Unpacks `received` into the outputs, once the all-to-all is complete.
  void Finish(const PreparedComm& call, const FlatTensors& tensors) const;

  at::Tensor sent;
  at::Tensor received;
  std::vector<std::int64_t> sent_bytes;  // For each member.
  std::vector<std::int64_t> received_bytes;
};

}  // namespace et
