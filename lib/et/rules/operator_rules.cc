#include <fmt/format.h>

#include <algorithm>

#include "et/base/text.h"
#include "et/ops/labels.h"
#include "et/rules/families.h"

namespace et {
namespace {

using Kind = Value::Kind;

// Schema types that are not listed here, such as Any and classes, accept any value.
bool BaseTypeTakes(std::string_view type, const Value& value) {
  const bool is_symbolic = value.is(Kind::kOpaque) && value.text().starts_with("Sym");
  if (type == "Tensor") return value.is(Kind::kTensor);
  if (IsOneOf(type, {"int", "SymInt", "ScalarType", "Layout", "MemoryFormat", "DeviceIndex"})) {
    return value.is(Kind::kInt) || is_symbolic;
  }
  if (type == "Scalar") return value.number() || value.is(Kind::kBool) || value.is(Kind::kOpaque);
  if (type == "float") return value.number() || is_symbolic;
  if (type == "bool" || type == "SymBool") return value.is(Kind::kBool) || is_symbolic;
  if (type == "str") return value.is(Kind::kString);
  if (type == "Device") return value.is(Kind::kDevice) || value.is(Kind::kString);
  return true;
}

bool Takes(const Parameter& parameter, const Value& value, int depth) {
  if (value.is(Kind::kNone)) {
    // Python passes None for an undefined tensor.
    return (depth == 0 ? parameter.is_optional : parameter.items_optional) ||
           parameter.base_type == "Tensor" || BaseTypeTakes(parameter.base_type, value);
  }
  if (depth == parameter.list_depth) return BaseTypeTakes(parameter.base_type, value);
  return value.is(Kind::kList) && std::ranges::all_of(value.items(), [&](const Value& item) {
           return Takes(parameter, item, depth + 1);
         });
}

std::string TypeText(const Parameter& parameter) {
  std::string type = parameter.base_type;
  for (int i = 0; i < parameter.list_depth; ++i) type += "[]";
  return parameter.is_optional ? type + "?" : type;
}

void CheckSide(const Node& node, std::string_view side, std::span<const Value> values,
               std::span<const Parameter> parameters, Findings& findings) {
  if (values.size() != parameters.size()) {
    findings.Add(Rule::kArgumentCount, node.id,
                 fmt::format("{} has {}, but its schema has {}", node.name,
                             Counted(std::ssize(values), side), parameters.size()));
    return;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (Takes(parameters[i], values[i], 0)) continue;
    findings.Add(Rule::kArgumentType, node.id,
                 fmt::format("{}: {} {} is {}, but the schema has {} {}", node.name, side, i,
                             ToText(values[i]), TypeText(parameters[i]), parameters[i].name));
  }
}

}  // namespace

void CheckOperators(const Plan& plan, Findings& findings) {
  const auto is_work = [](const Node& node) {
    return node.schema != nullptr || IsParamComms(node) || IsTritonKernel(node);
  };
  if (plan.program->is_whole && std::ranges::none_of(plan.nodes(), is_work)) {
    findings.Add(Rule::kNoOperator, std::nullopt, "the trace holds no operator");
  }
  for (const Node& node : plan.nodes()) {
    if (node.schema == nullptr || node.is_added()) continue;
    if (!node.schema->has_varargs) {
      CheckSide(node, "input", node.inputs, node.schema->arguments, findings);
    }
    if (!node.schema->has_varreturns) {
      CheckSide(node, "output", node.outputs, node.schema->returns, findings);
    }
  }
}

}  // namespace et
