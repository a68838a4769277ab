#pragma once

#include <fmt/format.h>

#include <array>
#include <deque>
#include <map>
#include <utility>

#include "et/backend/comm_backend.h"
#include "et/backend/flat_tensors.h"

namespace et {

// The base of a backend that changes only how another backend's calls are launched.
class BackendWrapper : public CommBackend {
 public:
  explicit BackendWrapper(std::unique_ptr<CommBackend> real) : real_(std::move(real)) {}

  std::string Name() const override { return real_->Name(); }
  Status CreateGroups(std::span<const Group> groups) override {
    return real_->CreateGroups(groups);
  }

 protected:
  CommBackend& real() const { return *real_; }

 private:
  std::unique_ptr<CommBackend> real_;
};

// The Work of a call that has already ended.
std::unique_ptr<Work> MakeEndedWork(Completion completion = nullptr);

// Returns `work` with a Wait that also runs `action`, unless the call failed.
std::unique_ptr<Work> RunAfterWait(std::unique_ptr<Work> work, std::function<void()> action);

// Runs each collective alone, between two barriers of its group, so that its latency includes
// neither a wait for late ranks nor contention with other calls. Sends and receives pass through.
std::unique_ptr<CommBackend> MakeBlockingBackend(std::unique_ptr<CommBackend> real);

// Wraps `real` so that PyTorch's execution trace observer records each call as the c10d:: operator
// that a job would have used, with the backend's own nodes as its children. In a job the dispatcher
// creates that operator's node, but a replay calls the backend directly.
std::unique_ptr<CommBackend> MakeRecordedBackend(std::unique_ptr<CommBackend> real);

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
  // The sends and the receives that have no partner yet, keyed by group and tag.
  std::map<std::pair<int, int>, std::array<std::deque<FlatTensors>, 2>> unpaired_;
};

}  // namespace et
