#pragma once

#include <optional>
#include <string>
#include <vector>

#include "et/base/finding.h"
#include "et/trace/arena.h"
#include "et/trace/json_tape.h"
#include "et/trace/trace.h"

namespace et {

// Turns a node's JSON into a Node. It detects the format from the node's keys, because the file's
// "schema" string may come after the nodes and does not determine their format anyway.
class NodeDecoder {
 public:
  NodeDecoder(TraceArena& arena, Findings& findings) : arena_(arena), findings_(findings) {}

  // Adds any problems to the findings. Returns nothing if the node has no id.
  std::optional<Node> Decode(const JsonToken& json);

 private:
  // The entries for one argument, or a list of arguments, in the trace's four parallel arrays.
  // Missing entries are null.
  struct Columns {
    const JsonToken* value = nullptr;
    const JsonToken* shape = nullptr;
    const JsonToken* type = nullptr;
    const JsonToken* strides = nullptr;
  };

  void DecodeAttributes(const JsonToken& json);
  void DecodeAttribute(std::string_view name, const JsonToken& value);
  std::span<const Value> DecodeArguments(const JsonToken& json, std::string_view side);
  Value DecodeValue(const Columns& columns, std::string_view type);
  Value DecodeList(const Columns& columns, std::string_view item_types);
  Value DecodeTensor(const Columns& columns, std::string_view dtype);
  Value DecodePlain(const JsonToken& json);
  void Report(Rule rule, const std::string& fault);

  TraceArena& arena_;
  Findings& findings_;
  Node node_;
  std::size_t values_decoded_ = 0;
  // Scratch space, reused to avoid an allocation for each node.
  TensorLayout layout_;
  std::vector<Attribute> attributes_;
};

}  // namespace et
