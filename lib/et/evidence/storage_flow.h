#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "et/ops/op_traits.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

namespace et {

// Every use of each of the job's allocations, in order. Unlike a plan, it looks inside extension
// operators and at labels, and does not depend on which operators can run here.
class StorageFlow {
 public:
  struct Use {
    std::int32_t allocation;
    Access access;  // kOverwrite also for an update that ignores the old values.
    bool is_new;    // The node made the allocation.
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
    std::int32_t first_event;  // The range may include other threads' events.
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
  std::vector<Use> uses;  // Only of tensors that have data of their own.
  std::vector<Scope> scopes;
  std::vector<Allocation> allocations;
};

}  // namespace et
