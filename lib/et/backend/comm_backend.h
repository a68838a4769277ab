#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/comm/routing.h"

namespace et {

// A send or receive's place in a batch, all of whose calls are launched before any is waited for.
// Within a group, either all transfers of all members are in batches or none is.
enum class Batch : std::uint8_t { kAlone, kContinues, kEnds };

// All that a backend needs to know of a call but its tensors.
struct PreparedComm {
  Collective collective;  // A receive from any source has its peer.
  int group = 0;          // Into the groups given to CreateGroups.
  Membership membership;
  Reduction reduction = Reduction::kSum;
  // For an all-to-all, the elements for each member.
  std::vector<std::int64_t> send_counts;
  std::vector<std::int64_t> receive_counts;
  std::string description;
  Batch batch = Batch::kAlone;
  // A transfer of a job that would deadlock if a group's calls ran in the order launched.
  bool must_overtake = false;

  int group_rank() const { return membership.position; }
  int group_size() const { return membership.group_size; }
};

// A call's tensors, of any shape and strides, with the element counts that the call states. Those
// of an in-place collective are on both sides.
struct IoTensors {
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;
};

struct WorkTime {
  // From the launch until the backend took the call up. If empty, a group runs one at a time.
  std::optional<double> queued_us;
  double running_us = 0;
};

// Blocks the host until a call has really ended, or the time-out has passed. It holds no tensor.
using Completion = std::function<Result<WorkTime>()>;

// A call in flight. It keeps its tensors alive.
class Work {
 public:
  virtual ~Work() = default;

  // Work given to the device after this sees the result. Fails at the backend's time-out. Call it
  // once.
  virtual Status Wait() = 0;
  // Gives the Completion. Asked for after Wait, and called at the end of the pass, in order of
  // launch; on a GPU the first pass calls it at once. Null where a call has ended when Wait returns
  // and the backend does not time it.
  virtual Completion TakeCompletion() { return nullptr; }
};

// Used from one thread. After a failure a backend is good only for being destroyed.
class CommBackend {
 public:
  virtual ~CommBackend() = default;

  virtual std::string Name() const = 0;
  // Every rank calls this once, with the same list, before anything else.
  virtual Status CreateGroups(std::span<const Group> groups) = 0;
  // Starts the call and returns without waiting for any other rank.
  virtual Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                               const IoTensors& tensors) = 0;
};

}  // namespace et
