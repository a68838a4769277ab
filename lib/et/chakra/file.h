#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/byte_source.h"
#include "et/base/finding.h"

// MLCommons Chakra's .et files, as ASTRA-sim reads them. Only this stage links protobuf, and no
// program that links LibTorch links it.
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

// ASTRA-sim never finishes a smaller all-gather, because it cannot split it into chunks.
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

// The only type in which all of ASTRA-sim's readers accept the attribute; kOther if it is unknown.
ValueType TypeOf(std::string_view attribute);
Attribute MakeAttribute(std::string_view name, std::int64_t value);

struct Attributes {
  std::vector<Attribute> all;

  const Attribute* Find(std::string_view name) const;
  std::int64_t Integer(std::string_view name) const;  // 0 if there is none.
};

struct Node {
  std::uint64_t id = 0;
  std::string name;
  NodeType type = NodeType::kInvalid;
  std::vector<std::uint64_t> dependencies;  // Both control and data dependencies.
  std::uint64_t duration_us = 0;
  Attributes attributes;
  std::string input_values;  // Read only for a metadata node.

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

// Never fails: faults go to File::findings. The nodes before a fault are kept, unless the file
// exceeds a limit.
File Read(ByteSource& source, const Limits& limits = {});

std::string Encode(const File& file);

}  // namespace et::chakra
