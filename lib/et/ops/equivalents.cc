#include "et/ops/equivalents.h"

#include <algorithm>
#include <array>

#include "et/base/numbers.h"

namespace et {
namespace {

// clang-format off
constexpr std::string_view kLayerNorm = R"json({"inputs": [0, 1, 2], "outputs": [3],
  "tensors": [
    {"dtype": "X", "shape": ["...", "H"]}, {"dtype": "W", "shape": ["H"]},
    {"dtype": "W", "shape": ["H"]}, {"dtype": "X", "shape": ["...", "H"]}],
  "nodes": [
    {"schema": "aten::layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias) -> Tensor",
     "inputs": [{"tensor": 0}, {"sizes": ["H"]}, {"tensor": 1}, {"tensor": 2}],
     "outputs": [{"tensor": 3}]}]})json";

constexpr std::string_view kLayerNormBackward = R"json({"inputs": [0, 1, 2], "outputs": [4, 5, 6],
  "tensors": [
    {"dtype": "X", "shape": ["...", "H"]}, {"dtype": "X", "shape": ["...", "H"]},
    {"dtype": "W", "shape": ["H"]}, {"dtype": "float32", "shape": ["...", 1]},
    {"dtype": "X", "shape": ["...", "H"]}, {"dtype": "W", "shape": ["H"]},
    {"dtype": "W", "shape": ["H"]}],
  "nodes": [
    {"schema": "aten::native_layer_norm_backward(Tensor grad_out, Tensor input, SymInt[] normalized_shape, Tensor mean, Tensor rstd, Tensor? weight, Tensor? bias, bool[3] output_mask) -> (Tensor, Tensor, Tensor)",
     "inputs": [{"tensor": 0}, {"tensor": 1}, {"sizes": ["H"]}, {"tensor": 3}, {"tensor": 3},
                {"tensor": 2}, {"tensor": 2}, [true, true, true]],
     "outputs": [{"tensor": 4}, {"tensor": 5}, {"tensor": 6}]}]})json";

constexpr std::string_view kSoftmax = R"json({"inputs": [0], "outputs": [1],
  "tensors": [
    {"dtype": "X", "shape": ["..."]}, {"dtype": "X", "shape": ["..."]}],
  "nodes": [
    {"schema": "aten::_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
     "inputs": [{"tensor": 0}, -1, false],
     "outputs": [{"tensor": 1}]}]})json";

constexpr std::string_view kSoftmaxBackward = R"json({"inputs": [0, 1], "outputs": [],
  "tensors": [
    {"dtype": "X", "shape": ["..."]}, {"dtype": "X", "shape": ["..."]},
    {"dtype": "X", "shape": ["..."]}],
  "nodes": [
    {"schema": "aten::_softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType input_dtype) -> Tensor",
     "inputs": [{"tensor": 0}, {"tensor": 1}, -1, {"dtype": "X"}],
     "outputs": [{"tensor": 2}]}]})json";

constexpr std::string_view kLinear = R"json({"inputs": [0, 1], "outputs": [4],
  "tensors": [
    {"dtype": "X", "shape": ["N", "K"], "storage": 0},
    {"dtype": "X", "shape": ["...", "K"], "storage": 1},
    {"dtype": "X", "shape": ["... * 1", "K"], "storage": 1},
    {"dtype": "X", "shape": ["K", "N"], "strides": [1, "K"], "storage": 0},
    {"dtype": "X", "shape": ["... * 1", "N"]}],
  "nodes": [
    {"schema": "aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)",
     "inputs": [{"tensor": 1}, {"sizes": ["... * 1", "K"]}],
     "outputs": [{"tensor": 2}]},
    {"schema": "aten::t(Tensor(a) self) -> Tensor(a)",
     "inputs": [{"tensor": 0}],
     "outputs": [{"tensor": 3}]},
    {"schema": "aten::mm(Tensor self, Tensor mat2) -> Tensor",
     "inputs": [{"tensor": 2}, {"tensor": 3}],
     "outputs": [{"tensor": 4}]}]})json";

constexpr std::string_view kLinearBackward = R"json({"inputs": [0, 1, 2], "outputs": [4, 7],
  "tensors": [
    {"dtype": "X", "shape": ["...", "N"], "storage": 0}, {"dtype": "X", "shape": ["N", "K"]},
    {"dtype": "X", "shape": ["...", "K"], "storage": 1},
    {"dtype": "X", "shape": ["... * 1", "N"], "storage": 0},
    {"dtype": "X", "shape": ["... * 1", "K"]},
    {"dtype": "X", "shape": ["... * 1", "K"], "storage": 1},
    {"dtype": "X", "shape": ["N", "... * 1"], "strides": [1, "N"], "storage": 0},
    {"dtype": "X", "shape": ["N", "K"]}],
  "nodes": [
    {"schema": "aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)",
     "inputs": [{"tensor": 0}, {"sizes": ["... * 1", "N"]}],
     "outputs": [{"tensor": 3}]},
    {"schema": "aten::mm(Tensor self, Tensor mat2) -> Tensor",
     "inputs": [{"tensor": 3}, {"tensor": 1}],
     "outputs": [{"tensor": 4}]},
    {"schema": "aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)",
     "inputs": [{"tensor": 2}, {"sizes": ["... * 1", "K"]}],
     "outputs": [{"tensor": 5}]},
    {"schema": "aten::t(Tensor(a) self) -> Tensor(a)",
     "inputs": [{"tensor": 3}],
     "outputs": [{"tensor": 6}]},
    {"schema": "aten::mm(Tensor self, Tensor mat2) -> Tensor",
     "inputs": [{"tensor": 6}, {"tensor": 5}],
     "outputs": [{"tensor": 7}]}]})json";

constexpr std::string_view kAdam = R"json({"inputs": [0], "outputs": [],
  "tensors": [
    {"dtype": "X", "shape": ["..."]}, {"dtype": "X", "shape": ["..."]},
    {"dtype": "X", "shape": ["..."]}, {"dtype": "X", "shape": ["..."]},
    {"dtype": "float32", "shape": []}],
  "nodes": [
    {"schema": "aten::scalar_tensor(Scalar s, *, ScalarType? dtype, Device? device) -> Tensor",
     "inputs": [1, null, null],
     "outputs": [{"tensor": 4}]},
    {"schema": "aten::_fused_adamw_(Tensor(a!)[] self, Tensor[] grads, Tensor(c!)[] exp_avgs, Tensor(d!)[] exp_avg_sqs, Tensor[] max_exp_avg_sqs, Tensor[] state_steps, *, float lr, float beta1, float beta2, float weight_decay, float eps, bool amsgrad, bool maximize) -> ()",
     "inputs": [[{"tensor": 1}], [{"tensor": 0}], [{"tensor": 2}], [{"tensor": 3}], [],
                [{"tensor": 4}], 0.0, 0.9, 0.0, 0.0, 1e-08, false, false],
     "outputs": []}]})json";

constexpr std::string_view kCumulativeSum = R"json({"inputs": [0], "outputs": [2],
  "tensors": [
    {"dtype": "I", "shape": ["N"]}, {"dtype": "I", "shape": ["N"]},
    {"dtype": "I", "shape": ["N + 1"]}],
  "nodes": [
    {"schema": "aten::cumsum(Tensor self, int dim, *, ScalarType? dtype) -> Tensor",
     "inputs": [{"tensor": 0}, 0, {"dtype": "I"}],
     "outputs": [{"tensor": 1}]},
    {"schema": "aten::constant_pad_nd(Tensor self, SymInt[] pad) -> Tensor",
     "inputs": [{"tensor": 1}, [1, 0]],
     "outputs": [{"tensor": 2}]}]})json";

constexpr std::string_view kPermuteFeatures = R"json({"inputs": [0, 1, 2], "outputs": [3, 4],
  "tensors": [
    {"dtype": "P", "shape": ["picked"]}, {"dtype": "L", "shape": ["features", "B"]},
    {"dtype": "V", "shape": ["N"]}, {"dtype": "L", "shape": ["picked", "B"]},
    {"dtype": "V", "shape": ["M"]}, {"dtype": "int64", "shape": ["M"]}],
  "nodes": [
    {"schema": "aten::index_select(Tensor self, int dim, Tensor index) -> Tensor",
     "inputs": [{"tensor": 1}, 0, {"tensor": 0}],
     "outputs": [{"tensor": 3}]},
    {"schema": "aten::index_select(Tensor self, int dim, Tensor index) -> Tensor",
     "inputs": [{"tensor": 2}, 0, {"tensor": 5}],
     "outputs": [{"tensor": 4}]}]})json";

constexpr std::string_view kCheckIndices = R"json({"inputs": [0, 1], "outputs": [],
  "tensors": [
    {"dtype": "I", "shape": ["N"]}, {"dtype": "O", "shape": ["bags"]},
    {"dtype": "I", "shape": ["N"]}, {"dtype": "O", "shape": ["bags"]}],
  "nodes": [
    {"schema": "aten::clamp_min(Tensor self, Scalar min) -> Tensor",
     "inputs": [{"tensor": 0}, 0],
     "outputs": [{"tensor": 2}]},
    {"schema": "aten::clamp_min(Tensor self, Scalar min) -> Tensor",
     "inputs": [{"tensor": 1}, 0],
     "outputs": [{"tensor": 3}]}]})json";

constexpr std::string_view kLookup = R"json({"inputs": [0, 1, 2], "outputs": [5],
  "tensors": [
    {"dtype": "W", "shape": ["elements"], "storage": 0}, {"dtype": "I", "shape": ["N"]},
    {"dtype": "I", "shape": ["ends"]},
    {"dtype": "W", "shape": ["elements / width", "width"], "storage": 0},
    {"dtype": "W", "shape": ["ends - 1", "width"], "storage": 1},
    {"dtype": "X", "shape": ["B", "total_D"], "storage": 1}],
  "nodes": [
    {"schema": "aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride) -> Tensor(a)",
     "inputs": [{"tensor": 0}, {"sizes": ["elements / width", "width"]}, {"sizes": ["width", 1]}],
     "outputs": [{"tensor": 3}]},
    {"schema": "aten::embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool include_last_offset) -> (Tensor, Tensor, Tensor, Tensor)",
     "inputs": [{"tensor": 3}, {"tensor": 1}, {"tensor": 2}, true],
     "outputs": [{"tensor": 4}, null, null, null]},
    {"schema": "aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)",
     "inputs": [{"tensor": 4}, {"sizes": ["B", "total_D"]}],
     "outputs": [{"tensor": 5}]}]})json";

constexpr std::string_view kLookupBackward = R"json({"inputs": [0, 1, 2, 3], "outputs": [],
  "tensors": [
    {"dtype": "W", "shape": ["B", "total_D"], "storage": 1},
    {"dtype": "W", "shape": ["elements"], "storage": 0}, {"dtype": "I", "shape": ["N"]},
    {"dtype": "I", "shape": ["ends"]},
    {"dtype": "W", "shape": ["elements / width", "width"], "storage": 0},
    {"dtype": "W", "shape": ["ends - 1", "width"], "storage": 1}, {"dtype": "I", "shape": ["N"]},
    {"dtype": "int64", "shape": ["N"]}, {"dtype": "W", "shape": ["N", "width"]},
    {"dtype": "W", "shape": ["elements / width", "width"], "storage": 0}],
  "nodes": [
    {"schema": "aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride) -> Tensor(a)",
     "inputs": [{"tensor": 1}, {"sizes": ["elements / width", "width"]}, {"sizes": ["width", 1]}],
     "outputs": [{"tensor": 4}]},
    {"schema": "aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)",
     "inputs": [{"tensor": 0}, {"sizes": ["ends - 1", "width"]}],
     "outputs": [{"tensor": 5}]},
    {"schema": "aten::msort(Tensor self) -> Tensor",
     "inputs": [{"tensor": 2}],
     "outputs": [{"tensor": 6}]},
    {"schema": "aten::index_select(Tensor self, int dim, Tensor index) -> Tensor",
     "inputs": [{"tensor": 5}, 0, {"tensor": 7}],
     "outputs": [{"tensor": 8}]},
    {"schema": "aten::index_add_(Tensor(a!) self, int dim, Tensor index, Tensor source, *, Scalar alpha) -> Tensor(a!)",
     "inputs": [{"tensor": 4}, 0, {"tensor": 2}, {"tensor": 8}, -0.01],
     "outputs": [{"tensor": 9}]}]})json";

// clang-format on

// Embedding tables may differ in width. The equivalent gives every table the mean width.
void MeanWidth(GraphSymbols& symbols) {
  const auto size = [&](const char* name) { return Product(symbols.sizes[name]); };
  symbols.sizes["width"] = {SaturatingMultiply(size("B"), size("total_D")) /
                            std::max<std::int64_t>(size("ends") - 1, 1)};
}

constexpr auto kEquivalents = std::to_array<Equivalent>({
    // Megatron and apex.
    {.names =
         "FusedLayerNormAffineFunction FusedLayerNormAffineMixedDtypesFunction FastLayerNormFN",
     .inputs = "0 1 2",
     .graph = kLayerNorm},
    {.names =
         "FusedLayerNormAffineFunctionBackward FusedLayerNormAffineMixedDtypesFunctionBackward "
         "FastLayerNormFNBackward",
     .inputs = "0 forward.0 forward.1",
     .graph = kLayerNormBackward},
    {.names = "ScaledUpperTriangMaskedSoftmax ScaledMaskedSoftmax ScaledSoftmax "
              "GenericScaledMaskedSoftmax",
     .inputs = "0",
     .graph = kSoftmax},
    {.names = "ScaledUpperTriangMaskedSoftmaxBackward ScaledMaskedSoftmaxBackward "
              "ScaledSoftmaxBackward GenericScaledMaskedSoftmaxBackward",
     .inputs = "0 0",
     .graph = kSoftmaxBackward},
    {.names = "Optimizer.step#FusedAdam.step", .inputs = "gradient", .graph = kAdam},

    // TransformerEngine.
    {.names = "_Linear", .inputs = "0 1", .graph = kLinear},
    {.names = "_LinearBackward", .inputs = "0 forward.0 forward.1", .graph = kLinearBackward},

    // fbgemm.
    {.names = "fbgemm::asynchronous_complete_cumsum", .inputs = "0", .graph = kCumulativeSum},
    {.names = "fbgemm::permute_2D_sparse_data", .inputs = "0 1 2", .graph = kPermuteFeatures},
    {.names = "fbgemm::bounds_check_indices", .inputs = "indices offsets", .graph = kCheckIndices},
    {.names = "fbgemm::*_embedding_codegen_lookup_*",
     .inputs = "dev_weights|host_weights|uvm_weights|weights indices offsets",
     .sizes = MeanWidth,
     .graph = kLookup},
    {.names = "fbgemm::split_embedding_backward_codegen_*",
     .inputs = "grad_output dev_weights|host_weights|uvm_weights indices offsets",
     .sizes = MeanWidth,
     .graph = kLookupBackward},
    {.names = "torch::autograd::CppNode<*SplitLookupFunction_*",
     .inputs = "0 forward.dev_weights|forward.host_weights|forward.uvm_weights|forward.weights "
               "forward.indices forward.offsets",
     .forward = "fbgemm::*_embedding_codegen_lookup_*",
     .sizes = MeanWidth,
     .graph = kLookupBackward},
});

}  // namespace

std::span<const Equivalent> Equivalents() { return kEquivalents; }

}  // namespace et
