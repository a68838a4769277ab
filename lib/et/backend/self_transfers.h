#pragma once

#include <fmt/format.h>

#include <array>
#include <deque>
#include <map>

#include "et/backend/flat_tensors.h"
#include "et/backend/wrappers.h"

namespace et {

// Runs a rank's sends to itself, which NCCL allows within a batch but other backends do not. The
// data is copied as soon as both the send and the receive have been launched.
class SelfTransfers {
 public:
  // Fails if a send and its receive differ in size.
  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call, const IoTensors& tensors) {
    auto& [sends, receives] = unpaired_[{call.group, call.collective.tag}];
    (call.collective.kind == CollectiveKind::kSend ? sends : receives).emplace_back(tensors);
    if (sends.empty() || receives.empty()) return MakeEndedWork();
    const at::Tensor& source = sends.front().inputs().front();
    const at::Tensor& target = receives.front().outputs().front();
    if (source.nbytes() != target.nbytes()) {
      return TraceError(fmt::format("the rank sends itself {} bytes but receives {}",
                                    source.nbytes(), target.nbytes()));
    }
    AsBytes(target).copy_(AsBytes(source));
    receives.front().CopyBack();
    sends.pop_front();
    receives.pop_front();
    return MakeEndedWork();
  }

 private:
  // By group and tag.
  std::map<std::pair<int, int>, std::array<std::deque<FlatTensors>, 2>> unpaired_;
};

}  // namespace et
