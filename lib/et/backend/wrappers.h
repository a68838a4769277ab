#pragma once

#include <utility>

#include "et/backend/comm_backend.h"

// Backends and Work objects that add behaviour to another backend's.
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

// Makes PyTorch's execution trace observer record each call as the c10d:: operator that a job would
// have used, with the backend's own nodes as its children. For a job the dispatcher does this, but
// a replay calls the backend directly.
std::unique_ptr<CommBackend> MakeRecordedBackend(std::unique_ptr<CommBackend> real);

}  // namespace et
