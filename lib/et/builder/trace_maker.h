#pragma once

#include "et/comm/collective.h"
#include "et/trace/arena.h"
#include "et/trace/trace.h"

namespace et {

// Builds a trace for a job that PyTorch did not record: a Chakra file, or the probes that measure a
// machine. All its nodes are children of the root.
class TraceMaker {
 public:
  using Sizes = std::vector<std::int64_t>;

  TraceMaker();

  // Returns a contiguous tensor in a new storage.
  Value Tensor(const Sizes& shape, DType dtype = DType::kFloat32);
  // Another tensor in the storage of `base`, contiguous unless `strides` are given.
  Value View(const Value& base, const Sizes& shape, const Sizes& strides = {});
  Value Text(std::string_view text);
  Value List(const std::vector<Value>& items);
  Value Ints(const Sizes& numbers);

  // A returned reference is valid until the next node is added. A node's id is its index plus 1.
  Node& AddOperator(std::string_view schema, const std::vector<Value>& inputs,
                    const std::vector<Value>& outputs = {});
  void AddGroupTable(std::span<const DeclaredGroup> groups);
  // Adds a collective as a record_param_comms node, since such nodes name the process group. Its
  // tensors are new, except that `buffer`, if given, is its input.
  Node& AddCall(const Collective& call, std::int64_t number, bool blocks = false,
                std::optional<Value> buffer = std::nullopt);
  void AddWait(const Collective& call, std::int64_t number);

  Trace Finish() &&;

 private:
  Node& Add(std::string_view name, const std::vector<Value>& inputs,
            const std::vector<Value>& outputs = {});

  std::shared_ptr<TraceArena> arena_ = std::make_shared<TraceArena>();
  std::vector<Node> nodes_;
  std::int64_t last_tensor_id_ = 0;
};

// The JSON that PyTorch's observer would write for a trace from TraceMaker.
std::string TraceJson(const Trace& trace);

}  // namespace et
