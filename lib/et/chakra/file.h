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

// These have the format's numbers, and a file may hold others.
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

// The simulator never ends an all-gather that is too small to cut into its chunks.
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
  std::int64_t integer = 0;  // Of a list of flags: how many are set.
  std::string text;
};

// The attribute in the one type that all of the simulator's readers take.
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
  std::vector<std::uint64_t> dependencies;  // Of control and of data.
  std::uint64_t duration_us = 0;
  Attributes attributes;
  std::string input_values;  // Only of a metadata node.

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

// It cannot fail: what is wrong goes to the findings, and the nodes before a fault are kept.
File Read(ByteSource& source, const Limits& limits = {});

std::string Encode(const File& file);

}  // namespace et::chakra
