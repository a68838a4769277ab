#include "et/ops/comm_ops.h"

#include <string>
#include <unordered_map>

#include "et/base/text.h"

namespace et {
namespace {

std::string_view BaseName(std::string_view name) { return name.substr(name.rfind(':') + 1); }

// These two prefixes cover the four namespaces that PyTorch has used for functional collectives.
bool IsInFunctionalNamespace(const Node& node) {
  return node.schema != nullptr &&
         (node.name.starts_with("_c10d_functional") || node.name.starts_with("c10d_functional"));
}

}  // namespace

bool IsFunctionalCollective(const Node& node) {
  return IsInFunctionalNamespace(node) && node.schema->IndexOf("group_name").has_value();
}

bool IsWaitTensor(const Node& node) {
  return IsInFunctionalNamespace(node) &&
         IsOneOf(BaseName(node.name), {"wait_tensor", "wait_tensors"});
}

std::optional<std::pair<CollectiveKind, C10dOperator>> FindC10dOperator(std::string_view name) {
  for (const CollectiveKind kind : AllCollectiveKinds()) {
    for (const C10dOperator& form : Describe(kind).operators) {
      if (form.name == name) return std::pair(kind, form);
    }
  }
  return std::nullopt;
}

std::optional<CollectiveKind> FindFunctionalCollective(std::string_view name) {
  name = BaseName(name);
  for (const std::string_view variant : {"_out", "_"}) {
    if (name.ends_with(variant)) name.remove_suffix(variant.size());
  }
  for (const CollectiveKind kind : AllCollectiveKinds()) {
    if (Describe(kind).has_functional_operator && ToString(kind) == name) return kind;
  }
  return std::nullopt;
}

std::optional<CollectiveKind> FindRecordedCollective(std::string_view name) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, CollectiveKind> kinds;
    for (const CollectiveKind kind : AllCollectiveKinds()) {
      for (const auto known : SplitAtSpaces(Describe(kind).record_names)) kinds[known] = kind;
    }
    return kinds;
  }();
  std::string letters = Lowercase(name);
  std::erase(letters, '_');
  const auto found = kByName.find(letters);
  return found == kByName.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace et
