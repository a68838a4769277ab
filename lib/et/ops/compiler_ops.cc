#include <array>

#include "et/ops/op_info.h"

namespace et {
namespace {

// ATen substitutes for running an Inductor graph unfused. The work is similar; values may differ.
const Translation kAsCast{"aten::_to_copy", {{"self", "a"}}};
const Translation kAsRange{"aten::arange", {{"end", "length"}}};
const Translation kAsSeeds{"aten::arange", {{"end", "count"}}};
const Translation kAsSeed{"aten::scalar_tensor", {}, {{"s", Value::Int(0)}}};
const Translation kAsSelect{"aten::select.int", {{"self", "seeds"}}, {{"dim", Value::Int(0)}}};
const Translation kAsRand{"aten::rand"};
const Translation kAsRandint{"aten::randint.low"};
const Translation kAsCopy{"aten::clone", {{"self", "input"}}};
const Translation kAsAddcmul{"aten::addcmul", {{"self", "c"}, {"tensor1", "a"}, {"tensor2", "b"}}};
const Translation kAsFlip{"aten::flip", {{"self", "a"}}};
const Translation kAsMaxPool{"aten::max_pool2d_with_indices"};
const Translation kAsZeros{"aten::zeros_like"};

constexpr OpInfo Prim(std::string_view names, const Translation& translation,
                      Elements elements = Elements::kComputed) {
  return {
      .names = names, .may_be_absent = true, .elements = elements, .without_python = &translation};
}

// The operators in Inductor's graphs that are not ATen's.
constexpr auto kCompilerOps = std::to_array<OpInfo>({
    Prim("prims::convert_element_type prims::device_put", kAsCast, Elements::kCopied),
    Prim("prims::iota", kAsRange),
    Prim("prims::inductor_seeds", kAsSeeds),
    Prim("prims::inductor_seed", kAsSeed),
    Prim("prims::inductor_lookup_seed", kAsSelect),
    Prim("prims::inductor_random", kAsRand),
    Prim("prims::inductor_randint", kAsRandint),
    Prim("prims::inductor_force_stride_order", kAsCopy, Elements::kCopied),
    Prim("prims::fma", kAsAddcmul),
    Prim("prims::rev", kAsFlip, Elements::kRearranged),
    Prim("prims::_low_memory_max_pool_with_offsets", kAsMaxPool),
    Prim("prims::_low_memory_max_pool_offsets_to_indices", kAsZeros),
});

}  // namespace

std::span<const OpInfo> CompilerOps() { return kCompilerOps; }

}  // namespace et
