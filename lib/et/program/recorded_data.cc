#include "et/program/recorded_data.h"

#include <algorithm>
#include <string>
#include <utility>

#include "et/base/files.h"
#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/ops/input_needs.h"
#include "et/ops/op_traits.h"
#include "et/trace/json_tape.h"

namespace et {
namespace fs = std::filesystem;
namespace {

// Reads nid_<node>_tid_<input>.dat.
std::optional<std::pair<NodeId, std::size_t>> ParseDataFileName(std::string_view name) {
  constexpr std::string_view kMiddle = "_tid_";
  const auto middle = name.find(kMiddle);
  if (!name.starts_with("nid_") || !name.ends_with(".dat") || middle == std::string_view::npos) {
    return std::nullopt;
  }
  name.remove_suffix(4);
  const auto node = ParseInteger<NodeId>(name.substr(4, middle - 4));
  const auto input = ParseInteger<std::size_t>(name.substr(middle + kMiddle.size()));
  if (!node || !input) return std::nullopt;
  return std::pair(*node, *input);
}

using DataFiles = std::map<std::pair<NodeId, std::size_t>, fs::path>;  // By node and input.

DataFiles ListDataFiles(const fs::path& resources) {
  DataFiles files;
  std::error_code error;
  for (fs::directory_iterator entry(resources, error); entry != fs::end(entry);
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    const auto key = ParseDataFileName(name);
    if (key && FindFileInside(resources, name)) files[*key] = entry->path();
  }
  return files;
}

// tensor_range is JSON in a string, by input: {"1":[35,966]}.
std::map<std::size_t, Bounds> RecordedRanges(const Node& node) {
  std::map<std::size_t, Bounds> ranges;
  const std::string text(node.Attr("tensor_range").text());
  if (text.empty()) return ranges;
  JsonTape tape;
  if (tape.Parse(text) != JsonTape::Outcome::kParsed || !tape.root().is(JsonToken::Kind::kObject)) {
    return ranges;
  }
  for (const JsonToken* key = tape.root().first_child(); key != tape.root().next();
       key = key[1].next()) {
    const JsonToken* const range = key + 1;
    const auto input = ParseInteger<std::size_t>(key->text);
    if (input && range->size == 2 && range->extent == 3 && range[1].integer <= range[2].integer) {
      ranges.emplace(*input, Bounds{range[1].integer, range[2].integer});
    }
  }
  return ranges;
}

auto ViewOf(const RecordedTensor& tensor) {
  return std::tuple(tensor.storage, tensor.offset, tensor.layout);
}

// The observer dumps raw memory and ignores strides, and it misplaces a view with an offset.
bool WasSavedFaithfully(const RecordedTensor& tensor, const fs::path& file) {
  TensorLayout contiguous = *tensor.layout;
  contiguous.strides.reset();
  std::error_code ignored;
  return tensor.offset == 0 &&
         tensor.layout->StridesOrContiguous() == contiguous.StridesOrContiguous() &&
         std::cmp_equal(fs::file_size(file, ignored), tensor.EndByte());
}

}  // namespace

RecordedData::RecordedData(const Trace& trace, const CallTree& tree,
                           const std::optional<fs::path>& resources, const RankNotes* notes)
    : trace_(trace), tree_(tree), notes_(notes) {
  const DataFiles files = resources ? ListDataFiles(*resources) : DataFiles();
  for (NodeIndex index = 0; index < std::ssize(trace.nodes); ++index) {
    const Node& node = trace.nodes[index];
    if (files.empty() && node.attributes.empty()) continue;
    const std::map<std::size_t, Bounds> ranges = RecordedRanges(node);
    std::size_t next = 0;
    ForEachTensor(node.inputs, [&](const RecordedTensor& tensor) {
      const std::size_t position = next++;
      if (!IsInteger(tensor.dtype())) return;
      if (const auto range = ranges.find(position); range != ranges.end()) {
        facts_[index][ViewOf(tensor)].bounds = range->second;
      }
      const auto file = files.find({node.id, position});
      if (file != files.end() && WasSavedFaithfully(tensor, file->second)) {
        facts_[index][ViewOf(tensor)].saved = file->second;
      }
    });
  }
}

// Values that steer work replace computed ones too. The others only say what to generate.
void RecordedData::AddNoted(NodeIndex node, std::vector<InputNeed>& needs) const {
  const InputNotes* const noted =
      notes_ != nullptr ? notes_->InputsOf(trace_.nodes[node]) : nullptr;
  if (noted == nullptr) return;
  const TensorList inputs = TensorsOf(trace_.nodes[node].inputs);
  const SmallVector<Access> accesses = AccessesOf(trace_.nodes[node]);
  const auto has = [&](std::size_t input, std::int64_t count) {
    return input < inputs.size() && HasData(*inputs[input]) && inputs[input]->numel() == count;
  };
  for (const auto& [input, number] : noted->numbers) {
    if (has(input, 1)) needs.push_back({input, {.number = number}, /*is_required=*/false});
  }
  for (const auto* lists : {&noted->integers, &noted->steering}) {
    for (const auto& [input, values] : *lists) {
      if (!has(input, std::ssize(values))) continue;
      const bool steers = lists == &noted->steering && accesses[input] == Access::kRead;
      needs.push_back({input, {.values = values}, /*is_required=*/steers});
    }
  }
}

// An operator that loops over offsets or sizes calls item() on each, which records its value.
void RecordedData::AddItemsRead(NodeIndex node, std::vector<InputNeed>& needs) const {
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> items;  // By storage and offset.
  for (const NodeIndex index : tree_.descendants(node)) {
    const Node& inner = trace_.nodes[index];
    if (inner.outputs.size() != 1 || inner.inputs.size() != 1) continue;
    const std::optional<std::int64_t> value = inner.outputs[0].integer();
    const RecordedTensor* const element = inner.inputs[0].tensor();
    if (value && element != nullptr && InfoOf(inner).returns_element) {
      items.emplace(std::pair(element->storage, element->offset), *value);
    }
  }
  if (items.empty()) return;
  const TensorList inputs = TensorsOf(trace_.nodes[node].inputs);
  const SmallVector<Access> accesses = AccessesOf(trace_.nodes[node]);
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

// A sparse kernel asks for its input's indices, whose shape is recorded.
void RecordedData::AddSparseEntries(NodeIndex node, std::vector<InputNeed>& needs) const {
  if (!AnyTensor(trace_.nodes[node].inputs, &RecordedTensor::is_sparse)) return;
  std::unordered_map<std::int64_t, DataNeed> entries;  // By tensor id.
  for (const NodeIndex inner : tree_.descendants(node)) {
    for (const InputNeed& asked : NeedsOf(trace_.nodes[inner])) {
      if (asked.need.pattern != DataNeed::Pattern::kSparseEntries) continue;
      entries.emplace(TensorsOf(trace_.nodes[inner].inputs)[asked.input]->id, asked.need);
    }
  }
  const TensorList inputs = TensorsOf(trace_.nodes[node].inputs);
  const SmallVector<Access> accesses = AccessesOf(trace_.nodes[node]);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto found = entries.find(inputs[i]->id);
    if (found != entries.end() && inputs[i]->is_sparse() && accesses[i] == Access::kRead) {
      needs.push_back({i, found->second});
    }
  }
}

std::vector<InputNeed> RecordedData::About(NodeIndex node) const {
  std::vector<InputNeed> needs;
  AddItemsRead(node, needs);
  AddSparseEntries(node, needs);
  AddNoted(node, needs);
  if (facts_.empty()) return needs;
  std::map<View, std::size_t> wanted;  // With the first input that is each.
  std::size_t next = 0;
  ForEachTensor(trace_.nodes[node].inputs,
                [&](const RecordedTensor& tensor) { wanted.emplace(ViewOf(tensor), next++); });
  const auto collect = [&](NodeIndex source) {
    const auto found = facts_.find(source);
    if (found == facts_.end()) return;
    const Facts& facts = found->second;
    const std::ptrdiff_t before = std::ssize(needs);
    // Either side may be a long list that meets many short ones, so the shorter is walked.
    const auto add_common = [&](const auto& shorter, const auto& longer) {
      for (const auto& [view, unused] : shorter) {
        if (!longer.contains(view)) continue;
        needs.push_back({wanted.at(view), facts.at(view), /*is_required=*/false});
      }
    };
    facts.size() < wanted.size() ? add_common(facts, wanted) : add_common(wanted, facts);
    // Views are ordered by address, which differs between runs.
    std::ranges::sort(needs.begin() + before, needs.end(), {}, &InputNeed::input);
  };
  collect(node);
  for (NodeIndex around = tree_.parent(node);
       around != kNoNode && trace_.nodes[around].schema != nullptr && !tree_.IsTall(around);
       around = tree_.parent(around)) {
    collect(around);
  }
  for (const NodeIndex inner : tree_.descendants(node)) collect(inner);
  return needs;
}

}  // namespace et
