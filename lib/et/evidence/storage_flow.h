#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "et/ops/op_traits.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

namespace et {

// What happened to each of the job's allocations, in order. Unlike a plan it looks inside
// libraries' operators and at labels, and does not depend on what can run.
class StorageFlow {
 public:
  struct Use {
    std::int32_t allocation;
    Access access;  // kOverwrite too where the values that were there do not matter.
    bool is_new;    // The node made the allocation.
    const RecordedTensor* tensor;
  };

  struct Event {
    enum class Kind : std::uint8_t {
      kOperator,  // One of PyTorch's.
      kCall,      // A collective.
      kOpaque,    // The end of any other operator or kernel, which may do anything to its tensors.
      kLabel,     // It only names its tensors.
    };
    Kind kind;
    NodeIndex node;
    NodeIndex scope;  // The innermost around it.
    std::uint32_t first_use;
    std::uint32_t end_use;
  };

  // Where code other than PyTorch's may run a kernel.
  struct Scope {
    enum class Kind : std::uint8_t { kFunction, kOperator, kOptimizerStep, kCompiled };
    Kind kind;
    NodeIndex node;
    std::int32_t first_event;  // Other threads' events may lie among its own.
    std::int32_t last_event;
  };

  struct Allocation {
    std::int32_t first_event = 0;
    std::int32_t last_event = 0;
    bool has_maker = false;  // Otherwise it is older than the recording, or was made unseen.
  };

  explicit StorageFlow(const Program& program);

  std::span<const Use> UsesOf(const Event& event) const {
    return std::span(uses).subspan(event.first_use, event.end_use - event.first_use);
  }

  std::vector<Event> events;
  std::vector<Use> uses;  // Only of tensors that have data of their own.
  std::vector<Scope> scopes;
  std::vector<Allocation> allocations;
};

}  // namespace et
