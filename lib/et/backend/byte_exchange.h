#pragma once

#include <cstdint>
#include <vector>

#include "et/backend/flat_tensors.h"

namespace et {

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
