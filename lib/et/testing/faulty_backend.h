#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <utility>

#include "et/backend/comm_backend.h"
#include "et/backend/flat_tensors.h"

namespace et {

enum class BackendFault : std::uint8_t {
  kDrop,     // The result never reaches the outputs.
  kSwap,     // The halves of the first output change places.
  kCorrupt,  // One high bit of the first output's last element flips.
  kDelay,    // The call starts late, and is right.
};

// Spoils chosen calls of a real backend on one rank and reports success. The peers are always
// served, so nothing hangs and only checking the results can tell.
class FaultyBackend : public CommBackend {
 public:
  using Chooser = std::function<bool(const PreparedComm&)>;

  FaultyBackend(std::unique_ptr<CommBackend> real, BackendFault fault, Chooser is_spoiled)
      : real_(std::move(real)), fault_(fault), is_spoiled_(std::move(is_spoiled)) {}

  std::string Name() const override { return "faulty " + real_->Name(); }
  Status CreateGroups(std::span<const Group> groups) override {
    return real_->CreateGroups(groups);
  }

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                       const IoTensors& tensors) override {
    if (!is_spoiled_(call)) return real_->Launch(call, tensors);
    if (fault_ == BackendFault::kDrop) return real_->Launch(call, WithOtherOutputs(call, tensors));
    if (fault_ == BackendFault::kDelay) std::this_thread::sleep_for(kDelay);
    Result<std::unique_ptr<Work>> work = real_->Launch(call, tensors);
    if (!work.ok() || fault_ == BackendFault::kDelay || tensors.outputs.empty()) return work;
    return std::unique_ptr<Work>(
        std::make_unique<Spoiling>(*std::move(work), fault_, tensors.outputs.front()));
  }

 private:
  static constexpr std::chrono::milliseconds kDelay{10};

  class Spoiling : public Work {
   public:
    Spoiling(std::unique_ptr<Work> real, BackendFault fault, at::Tensor output)
        : real_(std::move(real)), fault_(fault), output_(std::move(output)) {}

    Status Wait() override {
      Status status = real_->Wait();
      if (!status.ok() || output_.numel() == 0) return status;
      const FlatTensors flat({.outputs = {output_}});
      const at::Tensor bytes = AsBytes(flat.outputs().front());
      if (fault_ == BackendFault::kSwap) {
        bytes.copy_(bytes.roll(output_.numel() / 2 * output_.element_size()));
      } else {
        bytes[-1].bitwise_xor_(0x40);
      }
      flat.CopyBack();
      return status;
    }

   private:
    std::unique_ptr<Work> real_;
    BackendFault fault_;
    at::Tensor output_;
  };

  static IoTensors WithOtherOutputs(const PreparedComm& call, IoTensors tensors) {
    for (at::Tensor& output : tensors.outputs) output = output.clone();
    if (IsInPlace(call.collective.kind)) tensors.inputs = tensors.outputs;
    return tensors;
  }

  std::unique_ptr<CommBackend> real_;
  BackendFault fault_;
  Chooser is_spoiled_;
};

}  // namespace et
