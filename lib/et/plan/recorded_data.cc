#include "et/plan/recorded_data.h"

#include <algorithm>
#include <string>

#include "et/base/text.h"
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

// tensor_range is JSON in a string: {"1":[35,966]}.
std::optional<Bounds> RecordedRange(const Node& node, std::size_t input) {
  const std::string ranges(node.Attr("tensor_range").text());
  JsonTape tape;
  if (ranges.empty() || tape.Parse(ranges) != JsonTape::Outcome::kParsed) return std::nullopt;
  const JsonToken* const range = tape.root().Find(std::to_string(input));
  if (range == nullptr || range->size != 2 || range->extent != 3) return std::nullopt;
  if (range[1].integer > range[2].integer) return std::nullopt;
  return Bounds{range[1].integer, range[2].integer};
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
                           const std::optional<fs::path>& resources)
    : trace_(trace), tree_(tree) {
  has_ranges_ = std::ranges::any_of(
      trace.nodes, [](const Node& node) { return !node.Attr("tensor_range").text().empty(); });
  if (!resources) return;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(*resources, ignored)) {
    const auto key = ParseDataFileName(entry.path().filename().string());
    if (key) files_[*key] = entry.path();
  }
}

std::vector<InputNeed> RecordedData::About(NodeIndex node) const {
  std::vector<InputNeed> needs;
  if (files_.empty() && !has_ranges_) return needs;
  const TensorList inputs = TensorsOf(trace_.nodes[node].inputs);
  for (NodeIndex around = node; around != kNoNode && trace_.nodes[around].schema != nullptr;
       around = tree_.parent(around)) {
    Collect(around, inputs, needs);
  }
  for (const NodeIndex inner : tree_.descendants(node)) Collect(inner, inputs, needs);
  return needs;
}

void RecordedData::Collect(NodeIndex source, const TensorList& wanted,
                           std::vector<InputNeed>& needs) const {
  const Node& node = trace_.nodes[source];
  const TensorList tensors = TensorsOf(node.inputs);
  for (std::size_t position = 0; position < tensors.size(); ++position) {
    const RecordedTensor& tensor = *tensors[position];
    if (!IsInteger(tensor.dtype())) continue;
    const auto same = std::ranges::find_if(wanted, [&](const RecordedTensor* other) {
      return other->storage == tensor.storage && other->offset == tensor.offset &&
             other->layout == tensor.layout;
    });
    if (same == wanted.end()) continue;
    DataNeed need{.bounds = RecordedRange(node, position)};
    const auto file = files_.find({node.id, position});
    if (file != files_.end() && WasSavedFaithfully(tensor, file->second)) need.saved = file->second;
    if (need.bounds || need.saved) {
      needs.push_back(
          {static_cast<std::size_t>(same - wanted.begin()), need, /*is_required=*/false});
    }
  }
}

}  // namespace et
