#include "et/plan/recorded_needs.h"

#include "et/ops/input_needs.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

// Adds the input values that the recorder saved in its notes. Values that decide how much work the
// operator does replace even a computed input. The others apply only to generated inputs.
void AddNoted(const Program& program, NodeIndex node, std::vector<InputNeed>& needs) {
  const auto found = program.noted_inputs.find(node);
  if (found == program.noted_inputs.end()) return;
  const InputNotes* const noted = &found->second;
  const TensorList inputs = TensorsOf(program.nodes[node].inputs);
  const SmallVector<Access> accesses = AccessesOf(program.nodes[node]);
  const auto has = [&](std::size_t input, std::int64_t count) {
    return input < inputs.size() && HasData(*inputs[input]) && inputs[input]->numel() == count;
  };
  for (const auto& [input, number] : noted->numbers) {
    if (has(input, 1)) needs.push_back({input, {.number = number}, /*is_required=*/false});
  }
  for (const auto* lists : {&noted->integers, &noted->steering}) {
    for (const auto& [input, values] : *lists) {
      if (!has(input, std::ssize(values))) continue;
      const bool decides_work = lists == &noted->steering && accesses[input] == Access::kRead;
      needs.push_back({input, {.values = values}, /*is_required=*/decides_work});
    }
  }
}

// Recovers 1-D integer inputs, such as offsets, from the recorded results of inner item() calls.
void AddItemsRead(const Program& program, NodeIndex node, std::vector<InputNeed>& needs) {
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> items;  // By storage and offset.
  for (const NodeIndex index : program.tree.descendants(node)) {
    const Node& inner = program.nodes[index];
    if (inner.outputs.size() != 1 || inner.inputs.size() != 1) continue;
    const std::optional<std::int64_t> value = inner.outputs[0].integer();
    const RecordedTensor* const element = inner.inputs[0].tensor();
    if (value && element != nullptr && InfoOf(inner).returns_element) {
      items.emplace(std::pair(element->storage, element->offset), *value);
    }
  }
  if (items.empty()) return;
  const TensorList inputs = TensorsOf(program.nodes[node].inputs);
  const SmallVector<Access> accesses = AccessesOf(program.nodes[node]);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const RecordedTensor& input = *inputs[i];
    if (!IsInteger(input.dtype()) || input.shape().size() != 1 || accesses[i] != Access::kRead) {
      continue;
    }
    DataNeed need;
    const std::int64_t stride = input.layout->StridesOrContiguous().front();
    for (std::int64_t at = 0; at < input.numel() && at < std::ssize(items); ++at) {
      const auto item =
          items.find({input.storage, SaturatingAdd(input.offset, SaturatingMultiply(at, stride))});
      if (item == items.end()) break;
      need.values.push_back(item->second);
    }
    if (input.numel() > 1 && std::ssize(need.values) == input.numel()) needs.push_back({i, need});
  }
}

}  // namespace

// A sparse kernel fetches its input's indices in an inner call, whose recorded shape gives the nnz.
void AddSparseEntries(const Program& program, NodeIndex node, std::vector<InputNeed>& needs) {
  if (!AnyTensor(program.nodes[node].inputs, &RecordedTensor::is_sparse)) return;
  std::unordered_map<std::int64_t, DataNeed> entries;  // By tensor id.
  for (const NodeIndex inner : program.tree.descendants(node)) {
    for (const InputNeed& asked : NeedsOf(program.nodes[inner])) {
      if (asked.need.pattern != DataNeed::Pattern::kSparseEntries) continue;
      entries.emplace(TensorsOf(program.nodes[inner].inputs)[asked.input]->id, asked.need);
    }
  }
  const TensorList inputs = TensorsOf(program.nodes[node].inputs);
  const SmallVector<Access> accesses = AccessesOf(program.nodes[node]);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto found = entries.find(inputs[i]->id);
    if (found != entries.end() && inputs[i]->is_sparse() && accesses[i] == Access::kRead) {
      needs.push_back({i, found->second});
    }
  }
}

std::vector<InputNeed> RecordedNeeds(const Program& program, NodeIndex node) {
  std::vector<InputNeed> needs;
  AddItemsRead(program, node, needs);
  AddSparseEntries(program, node, needs);
  AddNoted(program, node, needs);
  if (program.saved_inputs.empty()) return needs;
  std::map<SavedInputs::key_type, std::size_t> wanted;  // Each view's first input position.
  std::size_t next = 0;
  ForEachTensor(program.nodes[node].inputs,
                [&](const RecordedTensor& tensor) { wanted.emplace(tensor.View(), next++); });
  const auto collect = [&](NodeIndex source) {
    const auto found = program.saved_inputs.find(source);
    if (found == program.saved_inputs.end()) return;
    const SavedInputs& facts = found->second;
    const std::ptrdiff_t before = std::ssize(needs);
    // Walk the shorter map, because one long list of tensors may be compared with many short ones.
    const auto add_common = [&](const auto& shorter, const auto& longer) {
      for (const auto& [view, unused] : shorter) {
        if (!longer.contains(view)) continue;
        needs.push_back({wanted.at(view), facts.at(view), /*is_required=*/false});
      }
    };
    facts.size() < wanted.size() ? add_common(facts, wanted) : add_common(wanted, facts);
    // Sort by input position, because the maps are ordered by address, which differs between runs.
    std::ranges::sort(needs.begin() + before, needs.end(), {}, &InputNeed::input);
  };
  collect(node);
  for (NodeIndex around = program.tree.parent(node);
       around != kNoNode && program.nodes[around].schema != nullptr && !program.tree.IsTall(around);
       around = program.tree.parent(around)) {
    collect(around);
  }
  for (const NodeIndex inner : program.tree.descendants(node)) collect(inner);
  return needs;
}

}  // namespace et
