#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "et/trace/trace.h"

namespace et {

class InputNeeds;

// A substitute for an operator that the replay cannot run. It takes its arguments from the recorded
// node by name, and its results stand in for the node's leading results.
struct Translation {
  std::string_view to;
  // Maps the substitute's argument names to the recorded operator's, where they differ.
  std::map<std::string_view, std::string_view> renamed;
  std::map<std::string_view, Value> constants;
  // If set, inputs are expanded: this kernel cannot broadcast a mask or share key heads.
  bool is_efficient_attention = false;
};

// Where the elements of an operator's result come from. A DataNeed on the result is passed back to
// that source.
enum class Elements : std::uint8_t {
  kComputed,
  kCopied,        // From the first argument, in the same order.
  kRearranged,    // From the first argument, in any order.
  kCopiedToSelf,  // From the second argument, written into the first.
};

// The kinds of matmul-like work. Each reaches a different fraction of a device's peak FLOP/s.
enum class ProductKind : std::uint8_t { kMatrix, kConvolution, kAttention };

// Tests a node for a trait that depends on the overload or arguments. Null means "never".
using Condition = bool (*)(const Node&);
inline bool Always(const Node& /*node*/) { return true; }
inline bool Holds(Condition condition, const Node& node) {
  return condition != nullptr && condition(node);
}

// What is known about an operator beyond its schema. Most operators need no entry.
struct OpInfo {
  std::string_view names;      // Qualified, without overloads, and separated by spaces.
  bool may_be_absent = false;  // Only Python, TorchScript or some versions register it.

  // What the operator does to tensors.
  bool only_allocates = false;  // It returns memory without writing it.
  bool fills_with_constant = false;
  bool fills_with_zeros = false;
  bool only_changes_metadata = false;  // It works in place and touches no element.
  bool overwrites_self = false;        // It does not read the tensor that it writes.
  bool reads_only_shapes = false;
  // The result does not depend on the old values of `self`, though `self` may be written.
  Condition ignores_self = nullptr;
  bool returns_element = false;    // It returns an element as a scalar, which the trace records.
  bool exports_data = false;       // If called at top level, NumPy or Python reads its input next.
  bool rebinds_data = false;       // It appears when Python gives a tensor another storage.
  bool hides_alias = false;        // It returns a view, though its schema does not say so.
  bool wraps_python_data = false;  // Python has filled its input, as in torch.tensor().
  bool is_plain_copy = false;      // A copy of the kind that communication backends make.
  bool returns_sparse_rows = false;  // It returns a sparse gradient whose rows are dense.
  // Forward-mode AD calls these inside an operator: as it begins to compute the tangent of the
  // result, and with that tangent as the first argument.
  bool precedes_tangent = false;
  bool checks_tangent = false;
  bool pins = false;  // It copies its input to pinned memory.
  Elements elements = Elements::kComputed;

  // How the operator is planned.
  bool is_unsafe = false;       // It touches files or the process, so it never runs.
  Condition is_hint = nullptr;  // A replay can skip it, as it has no effect that matters there.
  // It picks kernels by unrecorded state, such as `requires_grad`. Only its children show what ran.
  Condition chooses_unseen = nullptr;
  // Its result has a null data pointer, which reveals the storage id that the trace uses for null.
  Condition returns_null_storage = nullptr;

  // How the operator depends on the values in its inputs.
  Condition has_data_dependent_shape = nullptr;
  bool cuts_by_arguments = false;    // It slices by sizes that the job may have read from a tensor.
  bool work_follows_values = false;  // It accepts any values, but its run time depends on them.
  void (*needs)(InputNeeds&) = nullptr;
  // Recovers a float argument that the trace rounded to six decimals. See Unrounded.
  double (*unround)(const Node&, std::string_view argument, double recorded) = nullptr;

  // What the operator costs.
  std::optional<std::int64_t> (*multiply_adds)(const Node&) = nullptr;  // Includes its children.
  // The host must read tensor values to compute the result or its shape.
  Condition reads_on_host = nullptr;
  ProductKind product = ProductKind::kMatrix;  // Used only if `multiply_adds` is set.
  bool packs_sequences =
      false;  // Its first two offsets arguments cut queries and keys into sequences.
  bool chooses_kernels = false;  // Its children do the work, and show which kernel it chose.
  bool is_layer = false;         // It takes model weights, though it has no `multiply_adds`.

  // How the operator behaves on a GPU.
  bool shows_cudnn_switches = false;  // Its arguments are the job's torch.backends.cudnn settings.
  // Results from this index on are saved for the backward pass, in a kernel-specific format.
  std::optional<std::size_t> first_saved_state;

  // How to run the operator on another kind of device. For `first_factor`, see FindHalfFactors.
  std::optional<std::size_t> first_factor;
  const Translation* on_cpu = nullptr;
  const Translation* on_cuda = nullptr;
  const Translation* without_python = nullptr;  // For an operator that only Python registers.

  // For an operator that takes prepacked weights, the name of the operator that packs them.
  std::string_view packs_with;
};

// Returns a default OpInfo if the name has no entry.
const OpInfo& FindOp(std::string_view name);
inline const OpInfo& InfoOf(const Node& node) { return FindOp(node.name); }

// Each name with its entry, for tests that walk the table.
std::vector<std::pair<std::string_view, const OpInfo*>> ListOps();

// The OpInfo table is split into these families, each defined in its own file.
std::span<const OpInfo> CompilerOps();
std::span<const OpInfo> FbgemmOps();
std::span<const OpInfo> IndexingOps();
std::span<const OpInfo> LayerOps();
std::span<const OpInfo> LossOps();
std::span<const OpInfo> MemoryOps();
std::span<const OpInfo> PointwiseOps();
std::span<const OpInfo> ProductOps();
std::span<const OpInfo> RaggedOps();
std::span<const OpInfo> RuntimeOps();

}  // namespace et
