#include "et/trace/saved_graph.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <stdexcept>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/trace/op_schema.h"

namespace et {
namespace {

class GraphReader {
 public:
  using Json = nlohmann::json;
  using Kind = Value::Kind;

  GraphReader(const Limits& limits, const GraphSymbols& symbols)
      : limits_(limits), symbols_(symbols) {}

  SavedGraph Read(const Json& json) && {
    graph_.pass = json.value("pass", "forward");
    graph_.has_flex_attention = json.value("flex_attention", false);
    for (const Json& tensor : json.at("tensors")) AddTensor(tensor);
    is_seen_.resize(graph_.tensors.size());
    for (const Json& input : json.at("inputs")) graph_.inputs.push_back(Define(input));
    for (const Json& node : json.at("nodes")) AddOperator(node);
    // Some outputs may be constants, but not all of them.
    bool makes_something = json.at("outputs").empty();
    for (const Json& output : json.at("outputs")) {
      const auto tensor = output.get<std::size_t>();
      makes_something = makes_something || tensor >= is_seen_.size() || is_seen_[tensor];
      graph_.outputs.push_back(Use(output));
    }
    Require(makes_something, "nothing makes its outputs");
    return std::move(graph_);
  }

 private:
  static void Require(bool holds, std::string_view fault) {
    if (!holds) throw std::invalid_argument(std::string(fault));
  }

  // Evaluates a formula such as "B * T - 1" from left to right, with no operator precedence. A
  // symbol that holds several sizes counts as their product.
  std::int64_t Evaluate(std::string_view formula) const {
    std::int64_t result = 0;
    std::string_view sign = "+";
    for (const std::string_view word : SplitAtSpaces(formula)) {
      if (IsOneOf(word, {"+", "-", "*", "/"})) {
        sign = word;
        continue;
      }
      const auto known = symbols_.sizes.find(word);
      const std::int64_t term = known != symbols_.sizes.end()
                                    ? Product(known->second)
                                    : ParseInteger<std::int64_t>(word).value_or(-1);
      Require(term >= (sign == "/" ? 1 : 0), "a size is unknown");
      result = sign == "*"   ? SaturatingMultiply(result, term)
               : sign == "/" ? result / term
                             : SaturatingAdd(result, sign == "+" ? term : -term);
    }
    return result;
  }

  std::vector<std::int64_t> Sizes(const Json& list) const {
    std::vector<std::int64_t> sizes;
    for (const Json& size : list) {
      if (!size.is_string()) {
        sizes.push_back(size.get<std::int64_t>());
      } else if (const auto known = symbols_.sizes.find(size.get<std::string>());
                 known != symbols_.sizes.end()) {
        sizes.insert(sizes.end(), known->second.begin(), known->second.end());
      } else {
        sizes.push_back(Evaluate(size.get<std::string>()));
      }
    }
    Require(std::ranges::all_of(sizes, [](std::int64_t size) { return size >= 0; }),
            "a size or stride is negative");
    return sizes;
  }

  DType DTypeNamed(const std::string& name) const {
    if (const auto known = symbols_.dtypes.find(name); known != symbols_.dtypes.end()) {
      return known->second;
    }
    const auto known = std::ranges::find(KnownDTypes(), name, &DTypeInfo::name);
    Require(known != KnownDTypes().end() && known->item_size > 0, "a dtype is unknown");
    return known->dtype;
  }

  void AddTensor(const Json& json) {
    SavedGraph::Tensor tensor{.storage = json.value("storage", -1 - std::ssize(graph_.tensors)),
                              .offset = json.value("offset", std::int64_t{0})};
    TensorLayout& layout = tensor.layout;
    layout.dtype = DTypeNamed(json.at("dtype"));
    layout.type_name = Describe(layout.dtype).cpp_name;
    layout.item_size = Describe(layout.dtype).item_size;
    layout.device = json.value("device", symbols_.device);
    layout.shape = Sizes(json.at("shape"));
    layout.numel = Product(layout.shape);
    layout.strides =
        json.contains("strides") ? Sizes(json["strides"]) : layout.StridesOrContiguous();
    Require(layout.strides->size() == layout.shape.size() && tensor.offset >= 0 &&
                !layout.device.empty(),
            "a tensor's layout is impossible");
    const std::int64_t elements =
        SaturatingAdd(std::max(layout.numel, layout.Span()), tensor.offset);
    Require(SaturatingMultiply(elements, layout.item_size) <= limits_.tensor_bytes,
            LimitText("a tensor spans more", FormatBytes(limits_.tensor_bytes), "tensor-size"));
    graph_.tensors.push_back(std::move(tensor));
  }

  std::size_t Use(const Json& number) {
    const auto tensor = number.get<std::size_t>();
    Require(tensor < is_seen_.size(), "a tensor is not listed");
    is_seen_[tensor] = true;
    return tensor;
  }

  std::size_t Define(const Json& number) {
    const auto tensor = number.get<std::size_t>();
    Require(tensor >= is_seen_.size() || !is_seen_[tensor], "a tensor is made after its first use");
    return Use(number);
  }

  static SavedGraph::Argument Plain(Value value) { return {value.kind(), value}; }

  SavedGraph::Argument ReadArgument(const Json& json, bool is_result,
                                    std::vector<std::size_t>& tensors) {
    if (json.is_null()) return {};
    if (json.is_boolean()) return Plain(Value::Bool(json.get<bool>()));
    if (json.is_number_integer()) return Plain(Value::Int(json.get<std::int64_t>()));
    if (json.is_number()) return Plain(Value::Double(json.get<double>()));
    if (json.is_string()) return {.kind = Kind::kString, .text = json};
    SavedGraph::Argument list{Kind::kList};
    if (json.is_array()) {
      for (const Json& item : json) list.items.push_back(ReadArgument(item, is_result, tensors));
      return list;
    }
    if (json.contains("sizes")) {
      for (const auto size : Sizes(json["sizes"])) list.items.push_back(Plain(Value::Int(size)));
      return list;
    }
    if (json.contains("device")) return {.kind = Kind::kDevice, .text = json["device"]};
    if (json.contains("float")) return Plain(Value::Double(std::stod(json.value("float", ""))));
    if (json.contains("dtype")) {
      return Plain(Value::Int(static_cast<std::int64_t>(DTypeNamed(json["dtype"]))));
    }
    tensors.push_back(is_result ? Define(json.at("tensor")) : Use(json.at("tensor")));
    return {.kind = Kind::kTensor, .tensor = tensors.back()};
  }

  void AddOperator(const Json& json) {
    SavedGraph::Operator op{.schema = json.at("schema")};
    op.inputs = ReadArgument(json.at("inputs"), false, op.uses).items;
    op.outputs = ReadArgument(json.at("outputs"), true, op.results).items;
    const std::optional<OpSchema> schema = ParseOpSchema(op.schema);
    Require(schema && schema->arguments.size() == op.inputs.size() &&
                schema->returns.size() == op.outputs.size(),
            "a node does not fit its schema");
    graph_.operators.push_back(std::move(op));
  }

  const Limits& limits_;
  const GraphSymbols& symbols_;
  SavedGraph graph_;
  std::vector<bool> is_seen_;
};

}  // namespace

Result<SavedGraph> ReadSavedGraph(std::string_view json, const Limits& limits,
                                  const GraphSymbols& symbols) {
  try {
    const auto record = nlohmann::json::parse(json);
    if (record.contains("unsaved")) {
      return TraceError("its graph could not be saved: " + record.value("unsaved", ""));
    }
    return GraphReader(limits, symbols).Read(record);
  } catch (const nlohmann::json::exception& error) {
    return TraceError(fmt::format("its saved graph is damaged: {}", error.what()));
  } catch (const std::logic_error& error) {
    return TraceError(fmt::format("its saved graph is not valid: {}", error.what()));
  }
}

}  // namespace et
