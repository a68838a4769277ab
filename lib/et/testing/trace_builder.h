#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "et/comm/collective.h"
#include "et/trace/trace.h"

namespace et {

using Dims = std::vector<std::int64_t>;

// A tensor as PyTorch's trace observer records it. Edit a copy to reuse an id or to break a field.
struct TestTensor {
  std::int64_t id = 0;
  std::int64_t storage = 0;
  std::int64_t offset = 0;
  std::int64_t numel = 0;
  std::int64_t item_size = 0;
  std::string type_name = "nullptr (uninitialized)";  // A default TestTensor is undefined.
  std::string device;
  Dims shape;
  Dims strides;
};

using TestTensors = std::vector<TestTensor>;

// A node's input or output, as JSON text for its value, type, shape and strides. Defaults to None.
struct Arg {
  Arg() = default;
  // NOLINTBEGIN(*-explicit-constructor)
  Arg(const TestTensor& tensor);
  Arg(bool flag);
  Arg(int number) : Arg(std::int64_t{number}) {}
  Arg(std::int64_t number);
  Arg(double number);  // Keeps six decimals, as the observer does.
  Arg(const char* text) : Arg(std::string(text)) {}
  Arg(const std::string& text);
  // NOLINTEND(*-explicit-constructor)

  static Arg None() { return {}; }
  static Arg Opaque(std::string_view type = "Object");
  static Arg Device(const std::string& name);
  static Arg List(const std::vector<Arg>& items);
  static Arg Tuple(const std::vector<Arg>& items);
  static Arg Ints(const Dims& numbers);
  static Arg Tensors(const TestTensors& tensors);

  std::string value = "\"<None>\"";
  std::string type = "None";  // Without quotes.
  std::string shape = "[]";
  std::string strides = "[]";
};

using Args = std::vector<Arg>;

// One collective call. Ranks are numbered within the group.
struct TestCall {
  CollectiveKind kind = CollectiveKind::kAllReduce;
  TestTensors inputs;   // An in-place call or a receive has all its tensors here.
  TestTensors outputs;  // A list of lists is flattened.
  int root_or_peer = 0;
  int tag = 0;
  Dims in_splits;
  Dims out_splits;
  bool is_async = false;
};

// A process group, as one rank's record_param_comms nodes describe it.
struct TestGroup {
  std::string name = "0";
  std::string description = "default_pg";
  int size = 2;
  int position = 0;
  int start = 0;
  int stride = 1;
};

// Writes a schema 1.1.1 trace as PyTorch's observer does: a node gets its id on entry and is
// written on exit, and its parent is the top of a stack that is popped whenever anything ends.
// Every function that makes a node returns its id.
class TraceBuilder {
 public:
  TraceBuilder();

  // A contiguous tensor in a storage of its own.
  TestTensor Tensor(const Dims& shape, DType dtype = DType::kFloat32,
                    const std::string& device = "cpu");
  // Another tensor in the storage of `base`, contiguous unless `strides` are given.
  TestTensor View(const TestTensor& base, const Dims& shape, std::int64_t offset = 0,
                  const Dims& strides = {});
  // An unrelated tensor that reuses the tensor id and storage id of a freed one, as happens when
  // the allocator reuses addresses.
  TestTensor Recycled(const TestTensor& freed, const Dims& shape, DType dtype = DType::kFloat32);

  // Adds an operator without children. `signature` is its op_schema, which also gives its name.
  NodeId Op(std::string_view signature, const Args& inputs, const Args& outputs = {});
  NodeId Label(std::string_view name, const Args& inputs = {});  // `name` is not escaped.

  // Opens an operator. Nodes that are added before the matching End become its children.
  NodeId BeginOp(std::string_view signature, const Args& inputs);
  // `scope` is an at::RecordScope: 0 function, 1 backward function, 7 user.
  NodeId BeginLabel(std::string_view name, const Args& inputs = {}, int scope = 7);
  NodeId End(const Args& outputs = {});
  // Ends the innermost open node without writing it, as an exception does.
  void Abandon();
  // Adds an attribute to the innermost open node.
  void Attr(std::string_view name, const Arg& value);
  // Puts later nodes on `thread`. The main thread is 1.
  void OnThread(int thread);

  // Adds the table of process groups. Members are global ranks; empty means all `size` ranks.
  NodeId GroupTable(const std::vector<DeclaredGroup>& groups);

  // Adds a c10d:: operator with a gloo: range inside.
  NodeId Gloo(const TestCall& call);
  // As Gloo, but the range stays open until FinishGloo, so later nodes get wrong parents.
  NodeId StartGloo(const TestCall& call);
  void FinishGloo();

  // Adds a c10d:: operator that holds a record_param_comms node, which holds an nccl: range.
  // Returns the id of the record_param_comms node.
  NodeId Nccl(const TestCall& call, std::int64_t sequence, const TestGroup& group = {});
  NodeId NcclWait(std::int64_t sequence, bool is_transfer = false, const std::string& group = "");

  // Opens a c10d:: operator. The test adds its children and then calls EndC10d.
  NodeId BeginC10d(const TestCall& call);
  NodeId EndC10d();

  // Returns the trace as JSON, without the nodes that are still open.
  std::string Json() const;
  Trace Build() const;

 private:
  struct OpenNode {
    NodeId id = 0;
    NodeId parent = 0;
    std::string name;
    std::string signature;
    Args inputs;
    std::int64_t record_id = 0;
    int scope = 0;
    int thread = 0;
    std::string attributes;
  };

  struct Thread {
    std::vector<NodeId> stack;  // The observer's stack, whose top is the next parent.
    std::vector<OpenNode> open;
  };

  static std::string ToJson(const OpenNode& node, const Args& outputs);
  NodeId Begin(std::string_view name, std::string_view signature, const Args& inputs, int scope);

  std::int64_t next_id_ = 2;  // Nodes, tensors and storages share one counter.
  std::int64_t next_record_id_ = 1;
  int thread_ = 1;
  std::map<int, Thread> threads_;
  std::vector<OpenNode> in_flight_;
  std::string nodes_;
};

// The index of node `id` in `nodes`; kNoNode if it is not there.
NodeIndex IndexOfNode(NodeSpan nodes, NodeId id);

}  // namespace et
