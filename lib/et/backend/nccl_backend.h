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
  // Runs the calls that NCCL cannot: those on CPU tensors, and those for which MustBeStaged is
  // true. Null if no rank has either kind.
  std::unique_ptr<CommBackend> host_backend;
};

// Whether a send or receive must go through a CPU copy and `host_backend`. NCCL has no tags and
// runs a group's calls in order, so it cannot run one that has a tag or must overtake a call.
inline bool MustBeStaged(const PreparedComm& call) {
  return !call.is_self_transfer() && (call.collective.tag != 0 || call.must_overtake);
}

// The backend has all the NCCL logic but calls no CUDA function, so it can be tested without a GPU.
std::unique_ptr<CommBackend> MakeNcclBackend(NcclSetup setup);

}  // namespace et
