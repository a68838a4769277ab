#include "et/record/device_samples.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

#include "et/record/tensor_access.h"

namespace et {
namespace {

constexpr std::size_t kSlotBytes = 64;
constexpr std::size_t kSlots = 1U << 18U;

std::atomic<bool> is_any_capturing = false;

// It is never freed, since a copy may still be queued when a recording is discarded.
const at::Tensor& PinnedSlots() {
  static const auto* const kPinned =
      new at::Tensor(at::detail::empty_cpu({kSlots * kSlotBytes}, at::kByte, /*pin_memory=*/true));
  return *kPinned;
}

}  // namespace

void DeviceSamples::SetCapturing(bool is_capturing) { is_any_capturing = is_capturing; }

std::optional<std::size_t> DeviceSamples::Take(const void* data, std::size_t bytes,
                                               c10::Stream stream) {
  if (is_any_capturing || used_ == kSlots) return std::nullopt;
  const PlainCalls plain;
  const c10::DeviceGuard on_its_gpu(stream.device());
  if (!slots_.defined()) slots_ = PinnedSlots();
  // From the middle, since a first row is often padding or masked.
  const std::size_t offset = bytes / 2 / kSlotBytes * kSlotBytes;
  const auto count = static_cast<std::int64_t>(std::min(bytes, kSlotBytes));
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only read.
  void* const first = const_cast<char*>(static_cast<const char*>(data)) + offset;
  const at::Tensor sample = at::for_blob(first, count)
                                .options(at::dtype(at::kByte).device(stream.device()))
                                .target_device(stream.device())
                                .make_tensor();
  slots_.narrow(0, static_cast<std::int64_t>(used_ * kSlotBytes), count)
      .copy_(sample, /*non_blocking=*/true);
  streams_.insert(stream);
  return used_++;
}

bool DeviceSamples::Finish() const {
  if (is_any_capturing) return streams_.empty();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  return std::ranges::all_of(streams_, [&](c10::Stream stream) {
    const c10::DeviceGuard on_its_gpu(stream.device());
    c10::Event copied(stream.device_type());
    copied.record(stream);
    while (!copied.query()) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return true;
  });
}

bool DeviceSamples::AreEqual(std::size_t slot, std::size_t other, std::size_t bytes) const {
  const auto* const first = slots_.const_data_ptr<std::uint8_t>();
  return std::memcmp(first + (slot * kSlotBytes), first + (other * kSlotBytes),
                     std::min(bytes, kSlotBytes)) == 0;
}

}  // namespace et
