// All C++ that differs between the releases of PyTorch.
#pragma once

#include <torch/headeronly/version.h>

#include <optional>

#define ET_TORCH_AT_LEAST(major, minor) \
  (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major) * 100 + (minor))

// c10d's collectives with one input and output. PyTorch 2.14 renamed them and deprecated old names.
#if ET_TORCH_AT_LEAST(2, 14)
#define ET_ALL_GATHER_SINGLE all_gather_single
#define ET_ALL_GATHER_SINGLE_COALESCED all_gather_single_coalesced
#define ET_REDUCE_SCATTER_SINGLE reduce_scatter_single
#define ET_REDUCE_SCATTER_SINGLE_COALESCED reduce_scatter_single_coalesced
#define ET_ALL_TO_ALL_SINGLE all_to_all_single
#else
// 2.13 has the new names in ProcessGroup but not in Backend, so use the deprecated ones for both.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#define ET_ALL_GATHER_SINGLE _allgather_base
#define ET_ALL_GATHER_SINGLE_COALESCED allgather_into_tensor_coalesced
#define ET_REDUCE_SCATTER_SINGLE _reduce_scatter_base
#define ET_REDUCE_SCATTER_SINGLE_COALESCED reduce_scatter_tensor_coalesced
#define ET_ALL_TO_ALL_SINGLE alltoall_base
#endif

namespace et {

// The flag of a c10::Event that can be timed. Newer releases deprecate its old name.
template <typename EventFlag>
constexpr EventFlag TimingFlag() {
  if constexpr (requires { EventFlag::TIMING; }) {
    return EventFlag::TIMING;
  } else {
    return EventFlag::BACKEND_DEFAULT;
  }
}

// Whether a list all-gather writes straight to its outputs. nccl2 does, with a broadcast into each.
// ProcessGroupNCCL gathers into a temporary tensor and copies from that.
template <typename Backend>
bool GathersListsInPlace(const Backend& group) {
  return group.getBackendName() == "nccl2";
}

// Returns a ParamCommsDebugInfo's async flag. Empty on PyTorch releases that lack the flag.
template <typename Call>
std::optional<bool> IsAsyncCall(const Call& call) {
  if constexpr (requires { call.isAsynchronizedOp(); }) return call.isAsynchronizedOp();
  return std::nullopt;
}

}  // namespace et

// NcclGroup is the process group that init_process_group("nccl") gives a job by default.
#if defined(USE_C10D_NCCL) && ET_TORCH_AT_LEAST(2, 15)
#include <torch/csrc/distributed/c10d/nccl2/ProcessGroupNCCL.hpp>

namespace et {

using NcclGroup = c10d::nccl2::ProcessGroupNCCL;
inline constexpr const char* kNcclGroupName = "nccl2";

// nccl2 creates its communicator when it is bound to a device.
inline void Connect(NcclGroup& group, c10::Device device) { group.setBoundDeviceId(device); }

}  // namespace et

#elif defined(USE_C10D_NCCL)
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

namespace et {

using NcclGroup = c10d::ProcessGroupNCCL;
inline constexpr const char* kNcclGroupName = "ProcessGroupNCCL";

// ProcessGroupNCCL creates its communicator in its first collective.
inline void Connect(NcclGroup& /*group*/, c10::Device /*device*/) {}

}  // namespace et
#endif
