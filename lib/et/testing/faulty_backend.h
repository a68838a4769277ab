#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

#include "et/backend/flat_tensors.h"
#include "et/backend/wrappers.h"

namespace et {

enum class BackendFault : std::uint8_t {
  kDrop,     // The result never reaches the outputs.
  kSwap,     // The halves of the first output change places.
  kCorrupt,  // One high bit of the first output's last element flips.
  kDelay,    // The call starts late, but its result is correct.
};

// Corrupts chosen calls of a real backend on one rank and reports success. The peers still get
// their data, so nothing hangs and only a check of the results can find the fault.
class FaultyBackend : public BackendWrapper {
 public:
  using Chooser = std::function<bool(const PreparedComm&)>;

  FaultyBackend(std::unique_ptr<CommBackend> real, BackendFault fault, Chooser is_spoiled)
      : BackendWrapper(std::move(real)), fault_(fault), is_spoiled_(std::move(is_spoiled)) {}

  std::string Name() const override { return "faulty " + real().Name(); }

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                       const IoTensors& tensors) override {
    if (!is_spoiled_(call)) return real().Launch(call, tensors);
    if (fault_ == BackendFault::kDrop) return real().Launch(call, WithOtherOutputs(call, tensors));
    if (fault_ == BackendFault::kDelay) std::this_thread::sleep_for(kDelay);
    Result<std::unique_ptr<Work>> work = real().Launch(call, tensors);
    if (!work.ok() || fault_ == BackendFault::kDelay || tensors.outputs.empty()) return work;
    return RunAfterWait(*std::move(work), [fault = fault_, output = tensors.outputs.front()] {
      Spoil(fault, output);
    });
  }

 private:
  static constexpr std::chrono::milliseconds kDelay{10};

  static void Spoil(BackendFault fault, const at::Tensor& output) {
    if (output.numel() == 0) return;
    const FlatTensors flat({.outputs = {output}});
    const at::Tensor bytes = AsBytes(flat.outputs().front());
    if (fault == BackendFault::kSwap) {
      bytes.copy_(bytes.roll(output.numel() / 2 * output.element_size()));
    } else {
      bytes[-1].bitwise_xor_(0x40);
    }
    flat.CopyBack();
  }

  static IoTensors WithOtherOutputs(const PreparedComm& call, IoTensors tensors) {
    for (at::Tensor& output : tensors.outputs) output = output.clone();
    if (IsInPlace(call.collective.kind)) tensors.inputs = tensors.outputs;
    return tensors;
  }

  BackendFault fault_;
  Chooser is_spoiled_;
};

}  // namespace et
