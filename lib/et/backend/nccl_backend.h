#pragma once

#include <chrono>
#include <memory>

#include "et/backend/c10d_launch.h"

namespace et {

struct NcclSetup {
  // Makes groups that behave as ProcessGroupNCCL does: a call runs on the group's own stream after
  // the work already queued on the compute stream, and a wait blocks the compute stream but not the
  // host.
  GroupFactory create_group;
  c10::Device device = c10::kCPU;
  int rank = 0;
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  // Runs the calls that NCCL cannot: those on CPU tensors, and those that MustBeStaged. Null if no
  // rank has such a call.
  std::unique_ptr<CommBackend> host_backend;
};

// NCCL has no tags and runs a group's calls in order. A transfer that has a tag or must overtake an
// earlier call therefore goes through a host copy and the host backend.
inline bool MustBeStaged(const PreparedComm& call) {
  return !call.is_self_transfer() && (call.collective.tag != 0 || call.must_overtake);
}

// Holds all the logic for NCCL but calls no CUDA function, so it can be tested without a device.
std::unique_ptr<CommBackend> MakeNcclBackend(NcclSetup setup);

}  // namespace et
