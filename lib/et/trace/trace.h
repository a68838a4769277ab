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

// An index into Trace::nodes.
using NodeIndex = std::int32_t;
inline constexpr NodeIndex kNoNode = -1;

struct Attribute {
  std::string_view name;
  Value value;
};

// Tensors sorted by storage, then by id.
struct TensorsByStorage {
  std::span<const RecordedTensor* const> tensors;
};

// Whether a node is unchanged from the trace file, or what BuildProgram did to it.
enum class Standing : std::uint8_t {
  kRecorded,
  kDescribed,   // A label around compiled or fused code, whose work other nodes fully cover.
  kSuperseded,  // Replaced by an added node, so its schema and arguments are removed.
  kAdded,       // Added while building the program; not in the trace file.
};

struct Node {
  NodeId id = 0;
  NodeId parent_id = 0;
  std::string_view name;
  const OpSchema* schema = nullptr;  // Null for labels.
  std::span<const Value> inputs;
  std::span<const Value> outputs;
  // The non-empty attributes that have no field of their own here.
  std::span<const Attribute> attributes;
  const TensorsByStorage* input_index = nullptr;  // Set only if there are too many inputs to scan.
  std::int64_t record_id = 0;                     // rf_id: Kineto's "Record function id".
  std::int32_t sequence_number = -1;  // seq_id: equal for a backward node and its forward node.
  std::int32_t thread = 0;
  std::int32_t scope = 0;  // at::RecordScope.
  // Nodes get their id on entry and are written on exit, so in a file that no tool has sorted
  // this is the order in which they ended.
  std::int32_t file_position = 0;
  // The recorded parent. kNoNode for the root, for orphans and for one node of each cycle.
  NodeIndex parent = kNoNode;

  // True if the recorder's notes supplied exact floats. A trace alone keeps only six decimals.
  bool has_exact_numbers = false;
  Standing standing = Standing::kRecorded;

  // The input that the schema calls `argument`, or None.
  const Value& Argument(std::string_view argument) const;
  // The attribute called `attribute`, or None.
  const Value& Attr(std::string_view attribute) const;
  // Whether some input tensor is in `storage`. If `tensor` is given, that input must have this id.
  bool HasInputIn(std::int64_t storage, std::optional<std::int64_t> tensor = std::nullopt) const;

  bool is_added() const { return standing == Standing::kAdded; }
  bool is_root() const;
  bool is_thread() const;
};

using NodeSpan = std::span<const Node>;

// Builds Node::input_index from the node's current inputs.
void IndexInputs(Node& node, TraceArena& arena);

// Which process wrote a trace, and when.
struct Origin {
  std::int64_t pid = 0;
  std::string time;           // The start, in the host's local time: 2026-01-31 23:59:59.
  std::int64_t start_ms = 0;  // On the host's steady clock.
  std::int64_t finish_ms = 0;

  auto operator<=>(const Origin&) const = default;
};

// One rank's execution trace, in a form independent of the schema version. Copies share the arena.
struct Trace {
  std::string schema;
  Origin origin;
  bool has_notes = false;   // Our recorder wrote it, and so wrote notes too.
  std::vector<Node> nodes;  // In the order they began.
  // False if reading stopped early. `nodes` then has the complete nodes before that point.
  bool is_whole = true;
  Findings findings;  // Problems that the reader found in the file and its graph.
  std::shared_ptr<const TraceArena> arena;
};

// Takes nodes in file order, sorts them by id and sets each `parent`. Cycles are broken, so the
// result is always a forest. Cycles and missing parents are added to the trace's findings.
void LinkNodes(Trace& trace);

}  // namespace et
