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

// The position of a send or receive in a batch. All calls of a batch are launched before any is
// waited for. Within a group, either all transfers of all members are in batches or none is.
enum class Batch : std::uint8_t { kAlone, kContinues, kEnds };

// Everything that a backend needs to know about a call, except its tensors.
struct PreparedComm {
  Collective collective;  // `peer` is set even for a receive from any source.
  int group = 0;          // An index into the groups given to CreateGroups.
  Membership membership;
  Reduction reduction = Reduction::kSum;
  // For an all-to-all, the number of elements sent to and received from each member.
  std::vector<std::int64_t> send_counts;
  std::vector<std::int64_t> receive_counts;
  std::string description;
  Batch batch = Batch::kAlone;
  // Set on the transfers of a job that would deadlock if a group's calls ran in launch order.
  bool must_overtake = false;
  bool blocks =
      false;  // The job made it with async_op=False, so NCCL ran it on the caller's stream.

  int group_rank() const { return membership.position; }
  int group_size() const { return membership.group_size; }
  bool is_self_transfer() const { return collective.peer == group_rank(); }
};

// A call's tensors, of any shape and strides, with the element counts that the call states. An
// in-place collective has the same tensors in both lists.
struct IoTensors {
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;
};

struct WorkTime {
  // The time from the launch until the backend started the call. If empty, the calls of a group are
  // assumed to run one after another.
  std::optional<double> queued_us;
  double running_us = 0;
};

// Blocks the host until a call has ended on the device or timed out, and returns the call's times.
// A Completion keeps no tensor alive.
using Completion = std::function<Result<WorkTime>()>;

// A call in flight. It keeps its tensors alive.
class Work {
 public:
  virtual ~Work() = default;

  // Makes the call's result visible to operators that are queued on the device afterwards. Fails at
  // the backend's time-out. Call it once.
  virtual Status Wait() = 0;
  // Returns null if the call has ended when Wait returns and the backend does not time it. The
  // executor takes each Completion after Wait, and calls them in launch order at the end of the
  // pass. In the first pass on a GPU, it calls each one right after Wait.
  virtual Completion TakeCompletion() { return nullptr; }
};

// Runs collectives. Use it from one thread. After a failure, it may only be destroyed.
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
