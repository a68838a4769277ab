#include "et/backend/cuda/nccl_group.h"

#include <fmt/format.h>
#include <torch/csrc/cuda/nccl.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <cstdlib>
#include <tuple>

#include "et/backend/torch_versions.h"

// NcclGroup::Options embeds ncclConfig_t, whose size changes between NCCL versions. Compiling with
// another version's nccl.h would silently corrupt the heap.
static_assert(
    NCCL_VERSION_CODE == ET_TORCH_NCCL_VERSION,
    "this nccl.h is not from the NCCL that PyTorch was built with; set ET_NCCL_INCLUDE_DIR");

namespace et {

std::string NcclVersion() { return fmt::format("{}.{}.{}", NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH); }

std::string NcclGroupName() { return kNcclGroupName; }

Status CheckNcclVersion() {
  const std::uint64_t packed = torch::cuda::nccl::version();
  const std::string loaded =
      fmt::format("{}.{}.{}", packed >> 32U, (packed >> 16U) & 0xffffU, packed & 0xffffU);
  if (loaded == NcclVersion()) return Ok();
  return MachineError(
      fmt::format("this program was built for NCCL {}, but its PyTorch now has {}; build it again",
                  NcclVersion(), loaded));
}

GroupFactory MakeNcclGroupFactory(const Rendezvous& rendezvous, c10::Device device) {
  // By default c10d answers a time-out or a device error by ending the process, after waiting a
  // minute for a debug dump. With these settings it only aborts the communicator. That unblocks a
  // host that is waiting for the device, so the rank can report the node. The first variable is
  // overwritten because torchrun always sets it.
  // NOLINTBEGIN(concurrency-mt-unsafe)
  setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "2", /*overwrite=*/1);
  setenv("TORCH_NCCL_RETHROW_CUDA_ERRORS", "0", /*overwrite=*/0);
  setenv("TORCH_NCCL_DUMP_ON_TIMEOUT", "0", /*overwrite=*/0);
  setenv("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "250", /*overwrite=*/0);
  // NOLINTEND(concurrency-mt-unsafe)
  return [&rendezvous, device](int number, const Group& group, int group_rank) {
    const auto options = NcclGroup::Options::create();
    options->timeout = rendezvous.timeout();
    options->group_name = std::to_string(number);
    // c10d's trace records and error messages take their global ranks from this list.
    options->global_ranks_in_group.assign(group.members.begin(), group.members.end());
    const auto store =
        c10::make_intrusive<c10d::PrefixStore>("nccl/" + options->group_name, rendezvous.store());
    auto created = c10::make_intrusive<NcclGroup>(store, group_rank,
                                                  static_cast<int>(group.members.size()), options);
    created->enableCollectivesTiming();
    try {
      Connect(*created, device);
    } catch (...) {
      std::ignore = created.release();  // The destructor of a half-made group can end the process.
      throw;
    }
    return C10dGroup(std::move(created));
  };
}

}  // namespace et
