#include "et/record/anonymize.h"

#include <fmt/format.h>

#include <map>
#include <regex>
#include <string>
#include <unordered_map>
#include <vector>

#include "et/base/files.h"
#include "et/base/text.h"
#include "et/ops/labels.h"
#include "et/program/group_table.h"
#include "et/record/notes_writer.h"
#include "et/trace/reader.h"

namespace et {
namespace {

class LabelNames {
 public:
  std::string Rename(std::string_view name) {
    constexpr std::string_view kEvaluate = "autograd::engine::evaluate_function: ";
    if (name.starts_with(kEvaluate)) {
      return std::string(kEvaluate) + Rename(name.substr(kEvaluate.size()));
    }
    const Node node{.name = name};
    if (IsFsdpRange(node)) return std::string(name.substr(0, name.find_first_of(" (")));
    if (IsPyTorchs(node)) return std::string(name);
    if (IsOptimizerStep(node)) return fmt::format("Optimizer.step#{}.step", Number(name));
    if (IsTritonKernel(node)) return "triton_" + Number(name);
    // A custom function is told from its backward pass by this ending.
    constexpr std::string_view kBackward = "Backward";
    if (!name.ends_with(kBackward)) return Number(name);
    return Number(name.substr(0, name.size() - kBackward.size())) + std::string(kBackward);
  }

 private:
  static bool IsPyTorchs(const Node& node) {
    static const std::regex kOwn(
        R"(\w+Backward\d(_copy)?|torch::autograd::\w+|torch::distributed::[\w:]+|ProfilerStep#\d+|)"
        R"(enumerate\(DataLoader\)#_\w+DataLoaderIter.__next__|(gloo|nccl):\w+)");
    return node.is_root() || node.is_thread() || node.name == kGroupTableLabel ||
           IsParamComms(node) || IsSubclassDispatch(node) || IsModeDispatch(node) ||
           IsStockOptimizerStep(node) || IsCompiledCode(node) || IsResultsLabel(node) ||
           (node.name.size() < 256 && std::regex_match(node.name.begin(), node.name.end(), kOwn));
  }

  std::string Number(std::string_view name) {
    return fmt::format("name_{}",
                       numbers_.try_emplace(std::string(name), numbers_.size()).first->second);
  }

  std::map<std::string, std::size_t> numbers_;
};

// Empties each text that lies between `before` and the next `after`.
void EraseBetween(std::string& text, std::string_view before, std::string_view after) {
  for (std::size_t at = text.find(before); at != std::string::npos; at = text.find(before, at)) {
    at += before.size();
    text.erase(at, text.find(after, at) - at);
  }
}

}  // namespace

Status AnonymizeTrace(const std::filesystem::path& from, const std::filesystem::path& to) {
  const Result<std::string> text = ReadFile(from);
  if (!text.ok()) return text.error();
  const Trace trace = ParseTrace(*text);
  if (!trace.is_whole) return MachineError("the trace is cut off, so it is not copied");
  std::unordered_map<NodeId, const Node*> nodes;
  for (const Node& node : trace.nodes) nodes[node.id] = &node;
  Findings ignored;
  const std::vector<DeclaredGroup> groups = ReadGroupTables(trace, ignored);
  LabelNames names;
  std::string copy;
  std::size_t copied = 0;
  ForEachNodeText(*text, [&](const NodeText& place) {
    const auto found = nodes.find(place.id.value_or(0));
    if (found == nodes.end() || !IsLabel(*found->second)) return;
    const Node& node = *found->second;
    std::string own = text->substr(place.begin, place.end - place.begin);
    if (node.schema == nullptr) {
      // The name is not escaped, so only the key that follows it shows its end.
      constexpr std::string_view kName = R"("name": ")";
      const std::size_t begin = own.find(kName) + kName.size();
      own.replace(begin, own.rfind(R"(", "ctrl_deps")") - begin, names.Rename(node.name));
    }
    if (node.name == kGroupTableLabel) {
      EraseBetween(own, R"(\"pg_desc\": \")", R"(\", )");
    } else if (IsParamComms(node)) {
      for (const DeclaredGroup& group : groups) {
        const std::string quoted = Quoted(group.description);
        if (IsOneOf(group.description, {"", "default_pg", "undefined"})) continue;
        for (std::size_t at = 0; (at = own.find(quoted, at)) != std::string::npos;) {
          own.replace(at, quoted.size(), R"("")");
        }
      }
    } else {
      for (const Value& input : node.inputs) {
        if (!input.is(Value::Kind::kString)) continue;
        const std::string quoted = Quoted(input.text());
        const std::size_t at = own.find(quoted, own.find(R"("values": )") + 9);
        if (at != std::string::npos) own.replace(at, quoted.size(), R"("")");
      }
    }
    copy.append(*text, copied, place.begin - copied).append(own);
    copied = place.end;
  });
  return WriteAtomically(to, copy.append(*text, copied));
}

}  // namespace et
