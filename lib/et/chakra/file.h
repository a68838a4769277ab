#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/byte_source.h"
#include "et/base/finding.h"

// Reads and writes MLCommons Chakra's .et files, as ASTRA-sim reads them. Only et::chakra links
// protobuf, and no program links both et::chakra and LibTorch.
namespace et::chakra {

// These two enums use Chakra's numbering. A file may hold values that are not listed.
enum class NodeType : std::int32_t {  // NOLINT(performance-enum-size)
  kInvalid,
  kMetadata,
  kMemoryLoad,
  kMemoryStore,
  kCompute,
  kSend,
  kRecv,
  kCollective
};
enum class CommType : std::int32_t {  // NOLINT(performance-enum-size)
  kAllReduce,
  kReduce,
  kAllGather,
  kGather,
  kScatter,
  kBroadcast,
  kAllToAll,
  kReduceScatter,
  kReduceScatterBlock,
  kBarrier
};

// ASTRA-sim never finishes an all-gather of fewer bytes, as it cannot split the data into chunks.
inline constexpr std::int64_t kLeastGatheredBytes = 4;

enum class ValueType : std::uint8_t {
  kBool,
  kInt32,
  kInt64,
  kUInt64,
  kOtherInteger,
  kString,
  kBoolList,
  kOther
};
std::string_view ToString(ValueType type);

struct Attribute {
  std::string name;
  ValueType type = ValueType::kOther;
  std::int64_t integer = 0;  // For kBoolList, the number of true values.
  std::string text;
};

// Returns the only type that all of ASTRA-sim's readers accept for an attribute; kOther if unknown.
ValueType TypeOf(std::string_view attribute);
Attribute MakeAttribute(std::string_view name, std::int64_t value);

struct Attributes {
  std::vector<Attribute> all;

  const Attribute* Find(std::string_view name) const;
  std::int64_t Integer(std::string_view name) const;  // 0 if the attribute is missing.
};

struct Node {
  std::uint64_t id = 0;
  std::string name;
  NodeType type = NodeType::kInvalid;
  std::vector<std::uint64_t> dependencies;  // Both control and data dependencies.
  std::uint64_t duration_us = 0;
  Attributes attributes;
  std::string input_values;  // Filled only for a metadata node.

  NodeId place() const { return static_cast<NodeId>(id); }
  bool is_call() const { return type >= NodeType::kSend && type <= NodeType::kCollective; }
};

struct File {
  std::string version;
  Attributes attributes;
  std::vector<Node> nodes;
  bool is_whole = true;
  Findings findings;
};

// Parses a Chakra file, and reports errors in File::findings instead of failing. The nodes before
// an error are kept, unless the error is an exceeded limit.
File Read(ByteSource& source, const Limits& limits = {});

std::string Encode(const File& file);

}  // namespace et::chakra
