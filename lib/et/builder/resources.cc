#include <fmt/format.h>

#include "et/base/files.h"
#include "et/base/text.h"
#include "et/builder/facts.h"
#include "et/trace/json_tape.h"

namespace et {
namespace {

namespace fs = std::filesystem;

// Parses nid_<node>_tid_<input>.dat.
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

// Parses the tensor_range attribute, a JSON string of each input's min and max: {"1":[35,966]}.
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

// Whether `file` holds `tensor`. PyTorch dumps raw memory, so strided or offset views are wrong.
bool WasSavedFaithfully(const RecordedTensor& tensor, const fs::path& file) {
  TensorLayout contiguous = *tensor.layout;
  contiguous.strides.reset();
  std::error_code ignored;
  return tensor.offset == 0 &&
         tensor.layout->StridesOrContiguous() == contiguous.StridesOrContiguous() &&
         std::cmp_equal(fs::file_size(file, ignored), tensor.EndByte());
}

void CheckKernelSources(const std::optional<fs::path>& folder, Program& program) {
  std::map<std::string_view, bool> is_present;
  for (const Node& node : program.nodes) {
    const std::string_view recorded = node.Attr("kernel_file").text();
    if (recorded.empty()) continue;
    const auto [entry, is_new] = is_present.try_emplace(recorded);
    if (is_new) entry->second = folder && FindFileInside(*folder, recorded);
    if (entry->second) continue;
    program.findings.Add(
        Rule::kMissingResource, node.id,
        fmt::format("the source of {}, {}, is not in a resources folder beside the trace",
                    node.name, fs::path(recorded).filename().string()));
  }
}

}  // namespace

void AddResources(const std::optional<fs::path>& folder, Program& program) {
  CheckKernelSources(folder, program);
  const DataFiles files = folder ? ListDataFiles(*folder) : DataFiles();
  for (NodeIndex index = 0; index < std::ssize(program.nodes); ++index) {
    const Node& node = program.nodes[index];
    if (files.empty() && node.attributes.empty()) continue;
    const std::map<std::size_t, Bounds> ranges = RecordedRanges(node);
    std::size_t next = 0;
    ForEachTensor(node.inputs, [&](const RecordedTensor& tensor) {
      const std::size_t position = next++;
      if (!IsInteger(tensor.dtype())) return;
      if (const auto range = ranges.find(position); range != ranges.end()) {
        program.saved_inputs[index][tensor.View()].bounds = range->second;
      }
      const auto file = files.find({node.id, position});
      if (file != files.end() && WasSavedFaithfully(tensor, file->second)) {
        program.saved_inputs[index][tensor.View()].saved = file->second;
      }
    });
  }
}

}  // namespace et
