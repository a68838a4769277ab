#include "et/backend/device.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/full.h>
#include <fmt/format.h>

#include <map>

#include "et/base/text.h"

namespace et {

c10::Device Device::Place(std::string_view recorded) const {
  if (recorded == "meta") return c10::kMeta;
  // A sparse tensor has no recorded device, so it goes to the compute device.
  return recorded == "cpu" && keeps_host_tensors_ ? c10::kCPU : compute_device();
}

std::string CpuDevice::Name() const { return "CPU, " + Counted(at::get_num_threads(), "thread"); }

void CpuDevice::Seed(std::uint64_t seed) {
  at::Generator random_numbers = at::detail::getDefaultCPUGenerator();
  random_numbers.set_current_seed(seed);
}

void CpuDevice::Apply(const KernelSwitches& switches) {
  at::globalContext().setUserEnabledMkldnn(switches.mkldnn_enabled.value_or(true));
}

void CpuDevice::Mark(std::size_t slot) {
  if (slot >= marks_.size()) marks_.resize(slot + 1);
  marks_[slot] = std::chrono::steady_clock::now();
}

double CpuDevice::MicrosecondsTo(std::size_t slot) const {
  return std::chrono::duration<double, std::micro>(marks_.at(slot) - marks_.front()).count();
}

std::int64_t CpuDevice::AllocatedBytes() const {
  return static_cast<std::int64_t>(AllocatedHostBytes());
}

Result<std::optional<int>> ChooseGpu(const DeviceRequest& request, int gpus, int local_rank) {
  using enum DeviceRequest::Kind;
  if (request.kind == kCpu || (request.kind == kAny && gpus == 0)) return std::optional<int>();
  if (gpus == 0) return UsageError("there is no CUDA device here; --cpu replays on the CPU");
  if (request.gpu >= gpus) {
    return UsageError(fmt::format("there is no CUDA device {}: this process sees {}", *request.gpu,
                                  Counted(gpus, "GPU")));
  }
  return std::optional(request.gpu.value_or(local_rank % gpus));
}

std::optional<std::string> FindSharedGpu(const std::vector<std::string>& gpus) {
  std::map<std::string_view, std::size_t> owners;
  for (std::size_t rank = 0; rank < gpus.size(); ++rank) {
    const auto [owner, is_new] = owners.try_emplace(gpus[rank], rank);
    if (is_new || gpus[rank].empty()) continue;
    return fmt::format("ranks {} and {} would share a GPU, but NCCL needs one for each rank",
                       owner->second, rank);
  }
  return std::nullopt;
}

Status CheckGpusDiffer(const std::vector<std::string>& gpus) {
  for (std::size_t rank = 0; rank < gpus.size(); ++rank) {
    if (gpus[rank].empty() == gpus.front().empty()) continue;
    return UsageError(
        fmt::format("only one of ranks 0 and {} has a GPU; give all one, or use --cpu", rank));
  }
  const std::optional<std::string> shared = FindSharedGpu(gpus);
  if (!shared) return Ok();
  return UsageError(*shared +
                    "; use more GPUs, replay one rank with --rank N --emulate-peers, or "
                    "use --cpu");
}

bool ComputesResults(const Device& device) {
  const at::Tensor two = at::full({1}, 2, at::kFloat).to(device.compute_device());
  return two.add(two).item<float>() == 4;
}

c10::ScalarType ScalarTypeOf(DType dtype) {
  const auto type = static_cast<c10::ScalarType>(dtype);
  if (!c10::isQIntType(type)) return type;
  return dtype == DType::kQInt32 ? c10::kInt : c10::kByte;
}

}  // namespace et
