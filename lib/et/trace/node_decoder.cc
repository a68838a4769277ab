#include "et/trace/node_decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "et/base/text.h"

namespace et {
namespace {

using Json = JsonToken::Kind;

bool Is(const JsonToken* token, Json kind) { return token != nullptr && token->is(kind); }

const JsonToken* FirstItem(const JsonToken* array) {
  return Is(array, Json::kArray) && array->size > 0 ? array->first_child() : nullptr;
}

const JsonToken* NextItem(const JsonToken* array, const JsonToken* item) {
  return item != nullptr && item->next() != array->next() ? item->next() : nullptr;
}

bool ReadIntegers(const JsonToken* array, std::vector<std::int64_t>& numbers) {
  numbers.clear();
  if (!Is(array, Json::kArray)) return false;
  for (const JsonToken* item = array->first_child(); item != array->next(); item = item->next()) {
    if (!item->is(Json::kInt)) return false;
    numbers.push_back(item->integer);
  }
  return true;
}

// Removes the first of the comma-separated `types` and returns it.
std::string_view TakeType(std::string_view& types) {
  std::size_t end = 0;
  for (int depth = 0; end < types.size() && (depth > 0 || types[end] != ','); ++end) {
    if (types[end] == '[' || types[end] == '(') ++depth;
    if (types[end] == ']' || types[end] == ')') --depth;
  }
  const std::string_view first = types.substr(0, end);
  types.remove_prefix(std::min(end + 1, types.size()));
  return first;
}

// The text inside the outer brackets of "Tensor(float)" or "GenericList[Int,Int]".
std::string_view Bracketed(std::string_view type) {
  std::size_t open = 0;
  while (open < type.size() && type[open] != '(' && type[open] != '[') ++open;
  if (open + 2 > type.size()) return {};
  return type.substr(open + 1, type.size() - open - 2);
}

std::optional<double> NonFinite(std::string_view text) {
  if (text == "inf") return std::numeric_limits<double>::infinity();
  if (text == "-inf") return -std::numeric_limits<double>::infinity();
  if (text == "nan" || text == "-nan") return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

// Whether the node is a GPU event that a trace linker, such as Chakra's, copied from Kineto.
bool IsDeviceActivity(const JsonToken& node) {
  const JsonToken* const category = node.Find("cat");
  return category != nullptr &&
         IsOneOf(Lowercase(category->text),
                 {"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset", "gpu_user_annotation",
                  "cuda_runtime", "cuda_driver", "cuda_sync"});
}

}  // namespace

std::optional<Node> NodeDecoder::Decode(const JsonToken& json) {
  const JsonToken* const id = json.Find("id", Json::kInt);
  if (id == nullptr) {
    findings_.Add(Rule::kMissingKey, std::nullopt,
                  fmt::format("the node after node {} has no integer \"id\"", node_.id), "id");
    return std::nullopt;
  }
  node_ = {.id = id->integer};
  if (const JsonToken* name = json.Find("name", Json::kString)) {
    node_.name = arena_.Intern(name->text);
  } else {
    Report(Rule::kMissingKey, "it has no string \"name\"");
  }
  const JsonToken* parent = json.Find("ctrl_deps");
  if (parent == nullptr) parent = json.Find("parent");
  if (Is(parent, Json::kInt)) {
    node_.parent_id = parent->integer;
  } else {
    node_.parent_id = 1;  // Use the root, so that a missing parent is not reported twice.
    Report(Rule::kMissingKey, R"(it has no integer "ctrl_deps" (in schema 1.0.1, "parent"))");
  }
  DecodeAttributes(json);
  if (IsDeviceActivity(json)) {
    // The trace linker copied the launching operator's schema and arguments into this GPU event.
    // Drop them, or the operator's work would count twice.
    node_.name = arena_.Intern(fmt::format("device: {}", node_.name));
    node_.schema = nullptr;
    node_.attributes = {};
    return node_;
  }
  values_decoded_ = 0;
  node_.inputs = DecodeArguments(json, "input");
  constexpr std::size_t kMostToScan = 32;
  if (values_decoded_ > kMostToScan) IndexInputs(node_, arena_);
  node_.outputs = DecodeArguments(json, "output");
  return node_;
}

void NodeDecoder::DecodeAttributes(const JsonToken& json) {
  attributes_.clear();
  if (const JsonToken* list = json.Find("attrs", Json::kArray)) {
    for (const JsonToken* item = FirstItem(list); item != nullptr; item = NextItem(list, item)) {
      const JsonToken* const name = item->Find("name", Json::kString);
      const JsonToken* const value = item->Find("value");
      if (name != nullptr && value != nullptr) {
        DecodeAttribute(name->text, *value);
      } else {
        Report(Rule::kMissingKey, R"(an attribute lacks its "name" or "value")");
      }
    }
  } else {
    for (const std::string_view key : {"rf_id", "tid", "scope", "op_schema"}) {
      if (const JsonToken* value = json.Find(key)) DecodeAttribute(key, *value);
    }
    // Report a missing op_schema, or the operator would be taken for a label and dropped. GPU
    // kernel nodes that a trace linker added are exempt: they have "cat" instead.
    if (json.Find("op_schema") == nullptr && json.Find("cat") == nullptr) {
      Report(Rule::kMissingKey, R"(it has no "attrs" list (in schema 1.0.1, "op_schema"))");
    }
  }
  node_.attributes = arena_.CopyArray<Attribute>(attributes_);
}

void NodeDecoder::DecodeAttribute(std::string_view name, const JsonToken& value) {
  if (value.is(Json::kString) && value.text.empty()) return;
  if (name == "rf_id") {
    node_.record_id = value.integer;
  } else if (name == "tid") {
    node_.thread = static_cast<std::int32_t>(value.integer);
  } else if (name == "seq_id") {
    node_.sequence_number = static_cast<std::int32_t>(value.integer);
  } else if (name == "scope") {
    node_.scope = static_cast<std::int32_t>(value.integer);
  } else if (name == "op_schema") {
    node_.schema = arena_.InternSchema(value.text);
    if (node_.schema == nullptr) {
      Report(Rule::kUnreadableOpSchema,
             fmt::format("op_schema \"{}\" is no signature", value.text));
    }
  } else if (name != "fw_parent" && name != "fw_tid") {  // Skip autograd's unused attributes.
    attributes_.push_back({arena_.Intern(name), DecodePlain(value)});
  }
}

std::span<const Value> NodeDecoder::DecodeArguments(const JsonToken& json, std::string_view side) {
  const bool is_input = side == "input";
  const JsonToken* const member = json.Find(is_input ? "inputs" : "outputs");
  const Columns all = Is(member, Json::kObject)
                          ? Columns{member->Find("values"), member->Find("shapes"),
                                    member->Find("types"), member->Find("strides")}
                          : Columns{member, json.Find(is_input ? "input_shapes" : "output_shapes"),
                                    json.Find(is_input ? "input_types" : "output_types")};
  if (!Is(all.value, Json::kArray) || !Is(all.shape, Json::kArray) || !Is(all.type, Json::kArray)) {
    Report(Rule::kMissingKey,
           fmt::format("\"{}s\" lacks its list of values, shapes or types", side));
    return {};
  }
  if (all.shape->size != all.value->size || all.type->size != all.value->size) {
    Report(Rule::kRaggedArrays, fmt::format("its {}s have {} values, {} shapes and {} types", side,
                                            all.value->size, all.shape->size, all.type->size));
  }
  const std::span<Value> values = arena_.NewArray<Value>(all.value->size);
  Columns one{FirstItem(all.value), FirstItem(all.shape), FirstItem(all.type),
              FirstItem(all.strides)};
  for (Value& value : values) {
    value = DecodeValue(one, one.type != nullptr ? one.type->text : "");
    // Only tensors need a strides entry: a Triton kernel's last input, the stream, has none.
    if (value.tensor() != nullptr && all.strides != nullptr && one.strides == nullptr) {
      Report(Rule::kRaggedArrays, fmt::format("a tensor among its {}s has no strides", side));
    }
    one = {one.value->next(), NextItem(all.shape, one.shape), NextItem(all.type, one.type),
           NextItem(all.strides, one.strides)};
  }
  return values;
}

Value NodeDecoder::DecodeValue(const Columns& columns, std::string_view type) {
  const JsonToken& json = *columns.value;
  ++values_decoded_;
  if (type.starts_with("Tensor")) return DecodeTensor(columns, Bracketed(type));
  if (json.is(Json::kArray)) return DecodeList(columns, Bracketed(type));
  // Tools that rewrite a trace print 1.0 as 1.
  if (json.is(Json::kInt) && type == "Double") {
    return Value::Double(static_cast<double>(json.integer));
  }
  if (!json.is(Json::kString) || type == "String") return DecodePlain(json);
  if (type == "Device") return Value::Text(Value::Kind::kDevice, arena_.Intern(json.text));
  if (json.text == "<None>") return {};
  if (const std::optional<double> number = NonFinite(json.text)) return Value::Double(*number);
  if (json.text.size() > 1 && json.text.starts_with('<') && json.text.ends_with('>')) {
    return Value::Text(Value::Kind::kOpaque,
                       arena_.Intern(json.text.substr(1, json.text.size() - 2)));
  }
  return DecodePlain(json);
}

Value NodeDecoder::DecodeList(const Columns& columns, std::string_view item_types) {
  const std::span<Value> items = arena_.NewArray<Value>(columns.value->size);
  Columns one{.value = FirstItem(columns.value),
              .shape = FirstItem(columns.shape),
              .strides = FirstItem(columns.strides)};
  for (Value& item : items) {
    item = DecodeValue(one, TakeType(item_types));
    one = {.value = one.value->next(),
           .shape = NextItem(columns.shape, one.shape),
           .strides = NextItem(columns.strides, one.strides)};
  }
  return Value::List(items);
}

Value NodeDecoder::DecodeTensor(const Columns& columns, std::string_view dtype) {
  constexpr std::uint32_t kFields = 6;
  const JsonToken* const field = columns.value->first_child();
  const auto is_integer = [](const JsonToken& token) { return token.is(Json::kInt); };
  if (!columns.value->is(Json::kArray) || columns.value->size != kFields ||
      !std::all_of(field, field + kFields - 1, is_integer) || !field[5].is(Json::kString)) {
    Report(Rule::kArgumentType,
           "a value typed Tensor is not [id, storage, offset, elements, item size, device]");
    return {};
  }
  if (!ReadIntegers(columns.shape, layout_.shape)) {
    Report(Rule::kRaggedArrays, "a tensor's shape is not a list of integers");
  }
  if (columns.strides == nullptr) {
    layout_.strides.reset();
  } else if (std::vector<std::int64_t>& strides =
                 layout_.strides ? *layout_.strides : layout_.strides.emplace();
             !ReadIntegers(columns.strides, strides) || strides.size() != layout_.shape.size()) {
    if (!field[5].text.empty()) {
      Report(Rule::kRaggedArrays, fmt::format("a tensor of shape {} has strides {}",
                                              FormatList(layout_.shape), FormatList(strides)));
    }
    layout_.strides.reset();
  }
  if (layout_.type_name != dtype || dtype.empty()) {
    layout_.type_name = dtype;
    layout_.dtype = ParseDType(dtype);
  }
  layout_.numel = field[3].integer;
  layout_.item_size = field[4].integer;
  if (layout_.device != field[5].text) layout_.device = field[5].text;
  RecordedTensor& tensor = arena_.NewArray<RecordedTensor>(1).front();
  tensor = {field[0].integer, field[1].integer, field[2].integer, arena_.Intern(layout_)};
  return Value::Tensor(&tensor);
}

Value NodeDecoder::DecodePlain(const JsonToken& json) {
  switch (json.kind) {
    case Json::kBool:
      return Value::Bool(json.integer != 0);
    case Json::kInt:
      return Value::Int(json.integer);
    case Json::kDouble:
      return Value::Double(json.real);
    case Json::kString:
      return Value::Text(Value::Kind::kString, arena_.Intern(json.text));
    case Json::kArray:
      return DecodeList({.value = &json}, "");
    case Json::kObject:
      return Value::Text(Value::Kind::kOpaque, "Object");
    case Json::kNull:
      break;
  }
  return {};
}

void NodeDecoder::Report(Rule rule, const std::string& fault) {
  findings_.Add(rule, node_.id,
                fmt::format("{}: {}", node_.name.empty() ? "node" : node_.name, fault));
}

}  // namespace et
