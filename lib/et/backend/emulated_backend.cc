#include "et/backend/platform.h"

#include <algorithm>

#include "et/backend/wrappers.h"

namespace et {
namespace {

// Copies as much of `own` as fits, and fills the rest of `output` with ones.
void CopyOrFill(const at::Tensor& output, const at::Tensor& own) {
  const std::int64_t copied = own.defined() ? std::min(own.numel(), output.numel()) : 0;
  if (copied > 0 && own.data_ptr() != output.data_ptr()) {
    output.narrow(0, 0, copied).copy_(own.narrow(0, 0, copied));
  }
  if (copied < output.numel()) output.narrow(0, copied, output.numel() - copied).fill_(1);
}

class EmulatedBackend : public CommBackend {
 public:
  std::string Name() const override { return "emulated peers"; }
  Status CreateGroups(std::span<const Group> /*groups*/) override { return Ok(); }

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                       const IoTensors& tensors) override {
    if (call.is_self_transfer()) return self_transfers_.Launch(call, tensors);
    const Collective& collective = call.collective;
    if (IsInPlace(collective.kind) && !IsTransfer(collective.kind)) return MakeEndedWork();
    const FlatTensors flat(tensors);
    for (int member = 0; member < call.group_size(); ++member) {
      if (Reduces(collective.kind) && member != call.group_rank()) continue;
      const std::vector<Slice> own = InputsSentTo(collective, call.membership, member);
      const std::vector<Slice> sent =
          own.empty() ? InputsSentTo(collective, call.membership, call.group_rank()) : own;
      const std::vector<Slice> received = OutputsReceivedFrom(collective, call.membership, member);
      for (std::size_t i = 0; i < received.size(); ++i) {
        CopyOrFill(flat.Output(received[i]), i < sent.size() ? flat.Input(sent[i]) : at::Tensor());
      }
    }
    flat.CopyBack();
    return MakeEndedWork();
  }

 private:
  SelfTransfers self_transfers_;
};

}  // namespace

std::unique_ptr<CommBackend> MakeEmulatedBackend() { return std::make_unique<EmulatedBackend>(); }

}  // namespace et
