#include "et/trace/trace.h"

#include <algorithm>

#include "et/trace/arena.h"

namespace et {
namespace {

constexpr Value kNone;

bool IsObserverNode(std::string_view name, std::string_view ending) {
  return name.starts_with("[pytorch|profiler|") && name.ends_with(ending);
}

}  // namespace

const Value& Node::Argument(std::string_view argument) const {
  const auto index = schema != nullptr ? schema->IndexOf(argument) : std::nullopt;
  return index && *index < inputs.size() ? inputs[*index] : kNone;
}

const Value& Node::Attr(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found == attributes.end() ? kNone : found->value;
}

bool Node::HasInputIn(std::int64_t storage, std::optional<std::int64_t> tensor) const {
  if (input_index != nullptr) {
    const auto same =
        std::ranges::equal_range(input_index->tensors, storage, {}, &RecordedTensor::storage);
    return tensor ? std::ranges::binary_search(same, *tensor, {}, &RecordedTensor::id)
                  : !same.empty();
  }
  return AnyTensor(inputs, [&](const RecordedTensor& input) {
    return input.storage == storage && tensor.value_or(input.id) == input.id;
  });
}

bool Node::is_root() const { return IsObserverNode(name, "|process]"); }
bool Node::is_thread() const { return IsObserverNode(name, "|thread]"); }

void IndexInputs(Node& node, TraceArena& arena) {
  const auto tensors = arena.NewArray<const RecordedTensor*>(CountTensors(node.inputs));
  auto next = tensors.begin();
  ForEachTensor(node.inputs, [&](const RecordedTensor& tensor) { *next++ = &tensor; });
  std::ranges::sort(tensors, {}, [](const RecordedTensor* tensor) {
    return std::pair(tensor->storage, tensor->id);
  });
  node.input_index = arena.Copy(TensorsByStorage{tensors});
}

}  // namespace et
