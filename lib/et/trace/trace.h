#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"
#include "et/trace/op_schema.h"
#include "et/trace/value.h"

namespace et {

class TraceArena;

// A node's place in Trace::nodes.
using NodeIndex = std::int32_t;
inline constexpr NodeIndex kNoNode = -1;

struct Attribute {
  std::string_view name;
  Value value;
};

// Tensors in rising order of storage, then of id.
struct TensorsByStorage {
  std::span<const RecordedTensor* const> tensors;
};

// What became of a node in the rank's program.
enum class Standing : std::uint8_t {
  kRecorded,
  kDescribed,   // A label of compiled or fused code, all of whose work the program has.
  kSuperseded,  // An added node does its work, so it has lost its schema and arguments.
  kAdded,       // It is not in the file.
};

struct Node {
  NodeId id = 0;
  NodeId parent_id = 0;
  std::string_view name;
  const OpSchema* schema = nullptr;  // Null for labels.
  std::span<const Value> inputs;
  std::span<const Value> outputs;
  std::span<const Attribute> attributes;          // Those not held in a field here, unless empty.
  const TensorsByStorage* input_index = nullptr;  // Only where the inputs are too many to scan.
  std::int64_t record_id = 0;                     // rf_id: Kineto's "Record function id".
  std::int32_t sequence_number = -1;  // seq_id: a backward node has that of its forward.
  std::int32_t thread = 0;
  std::int32_t scope = 0;  // at::RecordScope.
  // Nodes get their id on entry and are written on exit, so in a file that no tool has sorted
  // this is the order in which they ended.
  std::int32_t file_position = 0;
  NodeIndex parent = kNoNode;  // As recorded. None for the root, orphans and one node of a cycle.

  bool has_exact_numbers = false;  // By the recorder's notes. The trace keeps six decimals.
  Standing standing = Standing::kRecorded;

  // The input that the schema calls `argument`, or None.
  const Value& Argument(std::string_view argument) const;
  // The attribute called `attribute`, or None.
  const Value& Attr(std::string_view attribute) const;
  // Whether an input tensor lies in `storage` and, if one is given, has the id `tensor`.
  bool HasInputIn(std::int64_t storage, std::optional<std::int64_t> tensor = std::nullopt) const;

  bool is_added() const { return standing == Standing::kAdded; }
  bool is_root() const;
  bool is_thread() const;
};

using NodeSpan = std::span<const Node>;

// Makes Node::input_index for the inputs that the node has now.
void IndexInputs(Node& node, TraceArena& arena);

// Which process wrote a trace, and when.
struct Origin {
  std::int64_t pid = 0;
  std::string time;           // At the start, by the host's local clock: 2026-01-31 23:59:59.
  std::int64_t start_ms = 0;  // By its steady clock.
  std::int64_t finish_ms = 0;

  auto operator<=>(const Origin&) const = default;
};

// One rank's execution trace, the same for every schema version. Copies share their arena.
struct Trace {
  std::string schema;
  Origin origin;
  std::vector<Node> nodes;  // In the order they began.
  bool is_whole = true;     // False if reading stopped early; `nodes` holds those read whole.
  Findings findings;        // What the reader saw wrong with the file and its graph.
  std::shared_ptr<const TraceArena> arena;
};

}  // namespace et
