#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "et/ops/op_traits.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

namespace et {

// Lists every access to each tensor allocation, in order. Unlike a Plan, it also covers labels and
// the insides of extension operators, and does not depend on which operators this machine can run.
class StorageFlow {
 public:
  struct Use {
    std::int32_t allocation;
    Access access;  // An in-place update that ignores the old values counts as kOverwrite.
    bool is_new;    // The event's node created the allocation.
    const RecordedTensor* tensor;
  };

  struct Event {
    enum class Kind : std::uint8_t {
      kOperator,  // A built-in operator.
      kCall,      // A collective.
      kOpaque,    // The end of any other operator or kernel, which may do anything to its tensors.
      kLabel,     // A label, which lists its tensors but does not access them.
    };
    Kind kind;
    NodeIndex node;
    NodeIndex scope;  // The node of the innermost Scope around it, or kNoNode.
    std::uint32_t first_use;
    std::uint32_t end_use;
  };

  // A node inside which code from outside PyTorch may launch a kernel.
  struct Scope {
    enum class Kind : std::uint8_t { kFunction, kOperator, kOptimizerStep, kCompiled };
    Kind kind;
    NodeIndex node;
    std::int32_t first_event;  // Events first_event to last_event may include other threads'.
    std::int32_t last_event;
  };

  struct Allocation {
    std::int32_t first_event = 0;
    std::int32_t last_event = 0;
    bool has_producer = false;  // If false, it predates the recording or hidden code allocated it.

    bool IsProducedSince(std::int32_t event) const { return has_producer && first_event >= event; }
  };

  explicit StorageFlow(const Program& program);

  std::span<const Use> UsesOf(const Event& event) const {
    return std::span(uses).subspan(event.first_use, event.end_use - event.first_use);
  }

  std::vector<Event> events;
  std::vector<Use> uses;  // Omits tensors that have no data of their own.
  std::vector<Scope> scopes;
  std::vector<Allocation> allocations;
};

}  // namespace et
