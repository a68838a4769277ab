#include <algorithm>
#include <array>

#include "et/ops/input_needs.h"
#include "et/ops/op_info.h"

namespace et {
namespace {

const Translation kAsClone = {"aten::clone"};

// `narrow.Tensor` takes `start` as a tensor. Generate it so that start + length fits the dimension.
void NeedsStartThatFits(InputNeeds& op) {
  const std::int64_t size = SizeAt(op.ShapeOf("self"), op.IntAt("dim"));
  const std::int64_t length = std::max<std::int64_t>(op.IntAt("length"), 0);
  op.Require("start", {.bounds = Bounds{0, size > length ? size - length : 0}});
}

// Operators that allocate, fill, view or copy.
constexpr auto kMemoryOps = std::to_array<OpInfo>({
    {.names = "aten::empty",
     .only_allocates = true,
     .returns_null_storage =
         [](const Node& node) { return node.outputs[0].tensor()->numel() == 0; }},
    {.names = "aten::empty_strided aten::empty_permuted aten::empty_quantized",
     .only_allocates = true},
    {.names = "aten::empty_like aten::new_empty aten::new_empty_strided",
     .only_allocates = true,
     .reads_only_shapes = true},
    {.names = "aten::resize_ aten::resize_as_",
     .only_allocates = true,
     .only_changes_metadata = true},

    {.names = "aten::ones aten::full", .fills_with_constant = true},
    {.names = "aten::zeros", .fills_with_constant = true, .fills_with_zeros = true},
    {.names = "aten::zeros_like aten::new_zeros",
     .fills_with_constant = true,
     .fills_with_zeros = true,
     .reads_only_shapes = true},
    {.names = "aten::ones_like aten::full_like aten::new_ones aten::new_full",
     .fills_with_constant = true,
     .reads_only_shapes = true},
    {.names = "aten::zero_",
     .fills_with_constant = true,
     .fills_with_zeros = true,
     .overwrites_self = true},
    {.names = "aten::fill_", .fills_with_constant = true, .overwrites_self = true},
    {.names = "aten::_foreach_zero_ aten::_foreach_copy_", .overwrites_self = true},

    {.names = "aten::detach_ aten::t_ aten::transpose_ aten::squeeze_ aten::unsqueeze_ "
              "aten::as_strided_ aten::swapaxes_ aten::swapdims_ aten::_coalesced_",
     .only_changes_metadata = true},
    {.names = "aten::rename_", .may_be_absent = true, .only_changes_metadata = true},
    // `set_(Storage)` is skipped, as traces don't record Storages. The tensor is recreated when a
    // later operator uses it.
    {.names = "aten::set_",
     .only_changes_metadata = true,
     .rebinds_data = true,
     .is_hint = [](const Node& node) { return node.Argument("source").is(Value::Kind::kOpaque); }},
    {.names = "aten::size aten::stride aten::is_pinned aten::is_same_size aten::result_type",
     .reads_only_shapes = true},
    {.names = "aten::_has_same_storage_numel", .reads_only_shapes = true, .checks_tangent = true},
    {.names = "aten::_efficientzerotensor", .precedes_tangent = true},
    // These only make views, and need autograd, which a replay bypasses.
    {.names = "aten::_fw_primal", .precedes_tangent = true, .is_hint = Always},
    {.names = "aten::_make_dual", .is_hint = Always},
    {.names = "aten::_unpack_dual", .hides_alias = true, .is_hint = Always},
    {.names = "aten::_has_compatible_shallow_copy_type",
     .reads_only_shapes = true,
     .rebinds_data = true},
    {.names = "aten::_local_scalar_dense", .returns_element = true},
    {.names = "aten::item aten::is_nonzero aten::allclose", .reads_on_host = Always},
    {.names = "aten::resolve_neg", .exports_data = true},
    {.names =
         "aten::slice_scatter aten::select_scatter aten::as_strided_scatter aten::fill_diagonal_",
     .ignores_self = Always},
    {.names = "aten::numel aten::dim", .may_be_absent = true, .reads_only_shapes = true},
    {.names = "aten::_unsafe_view", .hides_alias = true},
    {.names = "aten::split_with_sizes aten::slice", .cuts_by_arguments = true},
    {.names = "aten::narrow", .cuts_by_arguments = true, .needs = NeedsStartThatFits},
    {.names = "aten::lift_fresh", .wraps_python_data = true},

    {.names = "aten::copy_",
     .overwrites_self = true,
     .is_plain_copy = true,
     .elements = Elements::kCopiedToSelf},
    {.names = "aten::clone aten::contiguous", .is_plain_copy = true, .elements = Elements::kCopied},
    {.names = "aten::to aten::_to_copy aten::type_as aten::reshape aten::flatten",
     .elements = Elements::kCopied},
    {.names = "aten::pin_memory aten::_pin_memory",
     .pins = true,
     .elements = Elements::kCopied,
     .on_cpu = &kAsClone},
    {.names = "aten::cat aten::stack aten::repeat aten::tile aten::roll aten::flip aten::pad "
              "aten::constant_pad_nd",
     .elements = Elements::kRearranged},
});

}  // namespace

std::span<const OpInfo> MemoryOps() { return kMemoryOps; }

}  // namespace et
