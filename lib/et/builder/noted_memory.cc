#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "et/builder/facts.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"

namespace et {
namespace {

class MemoryReader {
 public:
  MemoryReader(const Notes& notes, Program& program) : notes_(notes), program_(program) {
    std::vector<bool> is_in_call(program.nodes.size());
    for (const NodeIndex index : program.tree.top_down()) {
      const NodeIndex parent = program.tree.parent(index);
      is_in_call[index] =
          program.is_backend_internal[index] ||
          (parent != kNoNode && (is_in_call[parent] || IsC10dOperator(program.nodes[parent])));
    }
    for (NodeIndex index = 0; index < std::ssize(program.nodes); ++index) {
      const Node& node = program.nodes[index];
      const OperatorNote* const note = node.is_added() ? nullptr : NoteOf(notes.operators, node);
      if (note == nullptr || is_in_call[index]) continue;
      nodes_[node.record_id] = index;
      AddUses(index, node.inputs, note->input_storages);
      AddUses(index, node.outputs, note->output_storages);
    }
  }

  NotedMemory Read() && {
    for (const StorageNote& note : notes_.storages) Follow(note);
    AddOwners();
    AddWhatIsKept();
    FreeGlooBuffersAtOnce();
    return std::move(memory_);
  }

 private:
  struct Use {
    std::int64_t storage = -1;  // The id that the builder gave it.
    NodeIndex last = kNoNode;
  };

  void AddUses(NodeIndex node, std::span<const Value> values,
               std::span<const std::int64_t> numbers) {
    const TensorList tensors = TensorsOf(values);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      Use& use = uses_[numbers[i]];
      use.last = node;
      if (tensors.size() == numbers.size()) use.storage = tensors[i]->storage;
    }
  }

  void Follow(const StorageNote& note) {
    const auto node = nodes_.find(note.op);
    if (node != nodes_.end() && node->second > now_.node) now_ = {node->second};
    if (note.op == 0 && !note.is_older) now_ = {static_cast<NodeIndex>(program_.nodes.size())};
    ++now_.order;
    if (const auto old = live_.find(note.storage); old != live_.end()) {
      MemoryBlock& freed = memory_.allocations[old->second.first];
      freed.end = now_;
      // Memory that came from outside PyTorch, such as a batch, and was not there at the start.
      if (freed.maker == kNoNode) freed.begin = old->second.second;
      live_.erase(old);
    }
    // What a backend allocates for itself follows the timing of its threads, so it is left out.
    if (note.bytes == 0 || (node == nodes_.end() && note.op != 0)) return;
    const auto use = uses_.find(note.storage);
    live_[note.storage] = {memory_.allocations.size(), note.op == 0 ? MemoryTime() : now_};
    first_.try_emplace(note.storage, memory_.allocations.size());
    const bool is_older = note.is_older || node == nodes_.end();
    memory_.allocations.push_back(
        {.bytes = note.bytes,
         .storage = use != uses_.end() ? use->second.storage : -1,
         .maker = is_older ? kNoNode : node->second,
         .begin = is_older ? MemoryTime() : now_,
         .is_on_gpu = note.is_on_gpu,
         .is_bystander = notes_.is_of_block && is_older && use == uses_.end()});
    last_uses_.push_back(use != uses_.end() ? use->second.last : kNoNode);
  }

  void AddOwners() {
    for (const OwnerNote& owner : notes_.owners) {
      const auto found = first_.find(owner.storage);
      if (found == first_.end()) continue;
      if (owner.kind == "parameter") {
        const std::string& module = owner.place.module;
        const bool has_both = !module.empty() && !owner.name.empty();
        memory_.parameters.push_back(
            {module + (has_both ? "." : "") + owner.name, owner.elements, found->second});
      }
      MemoryBlock& allocation = memory_.allocations[found->second];
      if (allocation.kind) continue;
      allocation.kind = MemoryKind::kWeights;
      if (owner.kind == "gradient") allocation.kind = MemoryKind::kGradients;
      if (owner.kind == "optimizer_state") allocation.kind = MemoryKind::kOptimizerState;
      allocation.owner = &program_.places.emplace_back(owner.place);
    }
  }

  void AddWhatIsKept() {
    const auto mark = [&](std::span<const std::int64_t> numbers, bool MemoryBlock::* flag) {
      for (const std::int64_t number : numbers) {
        if (live_.contains(number)) memory_.allocations[live_.at(number).first].*flag = true;
      }
    };
    memory_.is_swept = notes_.is_swept;
    memory_.has_surplus = notes_.graph_only.has_value();
    if (notes_.graph_only) mark(*notes_.graph_only, &MemoryBlock::is_graph_only);
    if (notes_.later == nullptr || !notes_.later->still_kept) return;
    mark(*notes_.later->still_kept, &MemoryBlock::stays);
    memory_.next_kept = notes_.later->next_kept;
  }

  // Gloo's thread lets go of a buffer a moment after the job's wait returns. Whether the recorder
  // saw it freed by then is chance, so the buffer is taken to end with its last use. A dry run
  // gets the same rule, so that its baseline is the real job's.
  void FreeGlooBuffersAtOnce() {
    std::unordered_map<std::int64_t, NodeIndex> waits;
    for (const RecordedCall& call : program_.comms.calls) {
      // Gloo reduces a copy of a reduce-scatter's input, so the input lives as long as the job has
      // it.
      const bool is_copied = Reduces(call.collective.kind) && !IsInPlace(call.collective.kind);
      for (const TensorList* side : {&call.inputs, &call.outputs}) {
        if (is_copied && side == &call.inputs) continue;
        for (const RecordedTensor* tensor : *side) {
          waits[tensor->storage] = call.waited_before.value_or(call.outer);
        }
      }
    }
    for (std::size_t index = 0; index < last_uses_.size(); ++index) {
      MemoryBlock& block = memory_.allocations[index];
      const auto wait = waits.find(block.storage);
      if (block.is_on_gpu || block.maker == kNoNode || block.end == kNeverFreed ||
          wait == waits.end()) {
        continue;
      }
      const NodeIndex last = std::max({last_uses_[index], wait->second, block.begin.node});
      block.end = std::min(block.end, MemoryTime{last + 1});
    }
  }

  const Notes& notes_;
  Program& program_;
  NotedMemory memory_;
  MemoryTime now_;
  std::unordered_map<std::int64_t, NodeIndex> nodes_;  // By record id.
  std::vector<NodeIndex> last_uses_;                   // For each allocation.
  // These three are keyed by the notes' storage numbers.
  std::unordered_map<std::int64_t, Use> uses_;
  std::unordered_map<std::int64_t, std::size_t> first_;
  // The allocation that it has now, and when the recorder first saw that.
  std::unordered_map<std::int64_t, std::pair<std::size_t, MemoryTime>> live_;
};

}  // namespace

void AddNotedMemory(const Notes& notes, Program& program) {
  if (notes.has_whole_step && !notes.keeps_latest) {
    program.memory = MemoryReader(notes, program).Read();
  }
}

}  // namespace et
