#ifndef ET_BACKEND_COMM_BACKEND_H_
#define ET_BACKEND_COMM_BACKEND_H_

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/comm/routing.h"
#include "et/match/job_match.h"

namespace et {

// All that a backend needs to know of a call but its tensors.
struct PreparedComm {
  Collective collective;  // A receive from any source has its peer.
  int group = 0;          // Into the groups given to CreateGroups.
  Seat seat;
  Reduction reduction = Reduction::kSum;
  // For an all-to-all, the elements for each member.
  std::vector<std::int64_t> send_counts;
  std::vector<std::int64_t> receive_counts;
  std::string description;
};

// A call's tensors, of any shape and strides, with the element counts that the call states. Those
// of an in-place collective are on both sides.
struct IoTensors {
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;
};

// A call in flight. It keeps its tensors alive.
class Work {
 public:
  virtual ~Work() = default;

  // Returns once the outputs hold the result, or the backend's time-out has passed. Call it once.
  virtual Status Wait() = 0;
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

#endif  // ET_BACKEND_COMM_BACKEND_H_
