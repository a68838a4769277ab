#include <fmt/format.h>

#include <set>
#include <utility>

#include "et/base/numbers.h"
#include "et/evidence/hidden_work.h"
#include "et/ops/added_ops.h"
#include "et/ops/labels.h"

namespace et {
namespace {

// Follows each allocation from the `empty` that made it until a recorded operator fills it. A
// buffer that is read first, or never filled, was probably written by a hidden kernel.
class BufferTracker {
 public:
  BufferTracker(const Program& program, const StorageFlow& flow, HiddenWork& found)
      : program_(program), nodes_(program.nodes), flow_(flow), found_(found) {}

  void Run() {
    for (std::size_t number = 0; number < flow_.events.size(); ++number) {
      const StorageFlow::Event& event = flow_.events[number];
      for (const StorageFlow::Use& use : flow_.UsesOf(event)) {
        const Node& node = nodes_[event.node];
        if (use.access == Access::kUpdate && event.scope != kNoNode) {
          updated_.emplace(event.scope, use.tensor->numel());
        }
        // Track each new uninitialized tensor, unless resize_ grew it (it keeps its data) or the
        // node's parent is missing from the trace (the parent may have written it).
        if (use.is_new && OnlyAllocates(node) && node.parent != kNoNode &&
            !(InfoOf(node).only_changes_metadata && AnyTensor(node.inputs, HasData))) {
          buffers_[use.allocation] = {use.tensor, event.node, event.scope};
        } else if (const auto buffer = buffers_.find(use.allocation);
                   buffer != buffers_.end() && IsSettledBy(number, use, buffer->second)) {
          buffers_.erase(buffer);
        }
      }
    }
    for (const auto& [allocation, buffer] : buffers_) {
      if (buffer.scope == kNoNode || buffer.written_bytes > 0 || buffer.tensor->numel() <= 1) {
        continue;
      }
      // In an optimizer step this is only a suspicion, as the buffer may be meant for a later step.
      found_.Add(
          buffer.scope, !IsOptimizerStep(nodes_[buffer.scope]) && !buffer.was_handed_in,
          fmt::format("has a buffer, {}, that nothing recorded writes", ToText(*buffer.tensor)));
    }
  }

 private:
  struct Buffer {
    const RecordedTensor* tensor;
    NodeIndex producer;
    NodeIndex scope;  // The scope that allocated it, or else the function it was passed to.
    bool was_handed_in = false;
    std::int64_t written_bytes = 0;
  };

  // torch.tensor() fills an `empty` from Python, may move it, and only then calls lift_fresh.
  bool IsFilledByPython(std::size_t number) const {
    const auto info = [&](std::size_t at) -> const OpInfo& {
      return InfoOf(nodes_[flow_.events[at].node]);
    };
    return info(number).wraps_python_data ||
           (info(number).elements == Elements::kCopied && number + 1 < flow_.events.size() &&
            info(number + 1).wraps_python_data);
  }

  // Returns true once the buffer needs no more tracking: it was filled or has been reported.
  bool IsSettledBy(std::size_t number, const StorageFlow::Use& use, Buffer& buffer) {
    using Kind = StorageFlow::Event::Kind;
    const StorageFlow::Event& event = flow_.events[number];
    const Node& node = nodes_[event.node];
    if (event.kind == Kind::kOpaque || IsFilledByPython(number)) return true;
    if (HoldsGraph(node) && use.access == Access::kUpdate) return true;  // It may only write.
    // A matmul with beta=0 may take an `empty` as the bias that it ignores.
    if (use.access == Access::kNone && Holds(InfoOf(node).ignores_self, node)) return true;
    if (event.kind == Kind::kLabel && buffer.scope == kNoNode && MayBeCustomFunction(node)) {
      buffer.scope = event.node;
      buffer.was_handed_in = true;
    }
    if (use.access == Access::kOverwrite) {
      buffer.written_bytes = SaturatingAdd(buffer.written_bytes, BytesOfElements(*use.tensor));
      return buffer.written_bytes >= BytesOfElements(*buffer.tensor) / 2;
    }
    // AccumulateGrad counts as a read: it keeps the gradient uncopied, for the optimizer to read.
    if (use.access == Access::kNone && !IsAccumulateGrad(node)) return false;
    // A filled buffer may have unwritten padding, so report only a read of twice the bytes written.
    if (BytesOfElements(*use.tensor) / 2 < buffer.written_bytes) return false;
    const NodeIndex scope =
        buffer.scope != kNoNode || HoldsGraph(node) ? buffer.scope : event.scope;
    const std::string_view amount = buffer.written_bytes == 0 ? "" : " more than a part of";
    if (scope == kNoNode) {
      if (IsInteger(use.tensor->dtype())) return true;  // DDP fills its bucket indices in C++.
      const bool is_in_model = event.kind == Kind::kOperator && buffer.written_bytes == 0 &&
                               IsInModel(program_, buffer.producer) &&
                               IsInModel(program_, event.node) && !IsAccumulateGrad(node);
      found_.AddAtReader(
          event.node, is_in_model,
          fmt::format("reads {}, though nothing recorded wrote{} it", ToText(*use.tensor), amount));
    } else {
      // Megatron adds a weight's gradient to a buffer of its own, and gives autograd a dummy.
      const bool is_dummy =
          IsAccumulateGrad(node) && updated_.contains({scope, use.tensor->numel()});
      found_.Add(scope, buffer.written_bytes == 0 && !is_dummy,
                 fmt::format("has a buffer, {}, that {} reads though nothing recorded wrote{} it",
                             ToText(*use.tensor), node.name, amount));
    }
    return true;
  }

  const Program& program_;
  const std::vector<Node>& nodes_;
  const StorageFlow& flow_;
  HiddenWork& found_;
  std::map<std::int32_t, Buffer> buffers_;  // By allocation.
  // Each scope, with the numel of each tensor that it updated in place.
  std::set<std::pair<NodeIndex, std::int64_t>> updated_;
};

}  // namespace

void FindUnwrittenBuffers(const Program& program, const StorageFlow& flow, HiddenWork& found) {
  BufferTracker(program, flow, found).Run();
}

}  // namespace et
