#pragma once

#include <chrono>
#include <memory>

#include "et/backend/c10d_launch.h"

namespace et {

struct NcclSetup {
  // Makes groups that behave as ProcessGroupNCCL does: a call runs on a stream of the group's own
  // once the compute stream has got that far, and a wait holds back that stream but not the host.
  GroupFactory create_group;
  c10::Device device = c10::kCPU;
  int rank = 0;
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  // For what NCCL cannot carry: tensors on the host, and calls that MustBeStaged. Null if no rank
  // has any.
  std::unique_ptr<CommBackend> host_backend;
};

// A transfer that has a tag or must overtake. It goes through the host.
inline bool MustBeStaged(const PreparedComm& call) {
  return call.collective.peer != call.group_rank() &&
         (call.collective.tag != 0 || call.must_overtake);
}

// Every decision about NCCL. It calls no CUDA function itself, so it is tested without a device.
std::unique_ptr<CommBackend> MakeNcclBackend(NcclSetup setup);

}  // namespace et
