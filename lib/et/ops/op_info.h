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

// An operator that does the work of another device's. Its arguments are taken from the recorded
// node by name, and its results stand for the first of the node's.
struct Translation {
  std::string_view to;
  std::map<std::string_view, std::string_view> renamed;  // Its argument, from the recorded one.
  std::map<std::string_view, Value> constants;
  bool is_efficient_attention = false;  // It takes no broadcast mask and no shared heads.
};

// Where the elements of an operator's result come from. What they must be like passes back there.
enum class Elements : std::uint8_t {
  kComputed,
  kCopied,        // The first argument's, in the same order.
  kRearranged,    // Each is one of the first argument's.
  kCopiedToSelf,  // The second argument's, written into the first.
};

// Each reaches a share of its own of a device's peak rate.
enum class ProductKind : std::uint8_t { kMatrix, kConvolution, kAttention };

// A trait that may depend on the overload or the arguments. Null if it never holds.
using Condition = bool (*)(const Node&);
inline bool Always(const Node& /*node*/) { return true; }
inline bool Holds(Condition condition, const Node& node) {
  return condition != nullptr && condition(node);
}

// What is known about an operator beyond its schema. Most operators need no entry.
struct OpInfo {
  std::string_view names;      // Qualified, without overloads, and separated by spaces.
  bool may_be_absent = false;  // Only Python, TorchScript or some versions register it.

  // What it does to tensors.
  bool only_allocates = false;       // It returns memory without writing it.
  bool fills_with_constant = false;  // And computes nothing.
  bool fills_with_zeros = false;
  bool only_changes_metadata = false;  // In place, touching no element.
  bool overwrites_self = false;        // It does not read the tensor that it writes.
  bool reads_only_shapes = false;
  Condition ignores_self =
      nullptr;                   // It may write into its first argument, but needs no value of it.
  bool returns_element = false;  // As a number, which the trace records.
  bool exports_data = false;     // Outside other operators, Python is about to read its input.
  bool rebinds_data = false;     // Python is giving a tensor another storage.
  bool hides_alias = false;      // It returns a view, though its schema does not say so.
  bool wraps_python_data = false;    // Python has filled its input.
  bool is_plain_copy = false;        // As a communication backend makes them.
  bool returns_sparse_rows = false;  // A sparse gradient whose rows are dense.
  Elements elements = Elements::kComputed;

  // How it is planned.
  bool is_unsafe = false;       // It touches files or the process, so it never runs.
  Condition is_hint = nullptr;  // It has no effect that a replay needs.
  // Its work depends on something that is not recorded, but its children show what was done.
  Condition chooses_unseen = nullptr;
  Condition returns_null_storage = nullptr;  // Its result has the id of the null data pointer.

  // Its data.
  Condition has_data_dependent_shape = nullptr;
  bool cuts_by_arguments = false;    // Which the job may have read from a tensor.
  bool work_follows_values = false;  // Though it accepts any.
  void (*needs)(InputNeeds&) = nullptr;
  // A float that rounds to `recorded` in the trace's six decimals, and does what the job's did.
  double (*unround)(const Node&, std::string_view argument, double recorded) = nullptr;

  // Its cost.
  std::optional<std::int64_t> (*multiply_adds)(const Node&) = nullptr;  // Inner ones included.
  Condition reads_on_host = nullptr;  // Its result or its shape needs a value there.
  ProductKind product = ProductKind::kMatrix;
  bool chooses_kernels = false;  // Its inner calls do the work, and show which way it went.
  bool is_layer = false;         // It holds weights, though it has no count of its own.

  // On a GPU.
  bool shows_cudnn_switches = false;  // Its arguments are the job's torch.backends.cudnn settings.
  // Its results from this one on are kept for its backward pass, in a form of the kernel's own.
  std::optional<std::size_t> first_saved_state;

  // On another kind of device.
  std::optional<std::size_t> first_factor;  // Of a matrix product, among its tensors.
  const Translation* on_cpu = nullptr;
  const Translation* on_cuda = nullptr;
  const Translation* without_python = nullptr;  // For one that Python registers.

  // It takes weights that are packed into an object, which the named operator makes.
  std::string_view packs_with;
};

// All defaults for a name that has no entry.
const OpInfo& FindOp(std::string_view name);
inline const OpInfo& InfoOf(const Node& node) { return FindOp(node.name); }

// Each name with its entry, for tests that walk the table.
std::vector<std::pair<std::string_view, const OpInfo*>> ListOps();

// The table, with a file for each family.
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
