#include "et/ops/labels.h"

namespace et {

bool IsBackendRange(const Node& node) {
  if (node.schema != nullptr) return false;
  const std::size_t colon = node.name.substr(0, 5).find(':');
  return colon != std::string_view::npos &&
         IsOneOf(node.name.substr(0, colon), {"gloo", "nccl", "xccl", "ucc", "mpi"});
}

bool IsTritonKernel(const Node& node) {
  return node.Attr("kernel_backend").text() == "triton" || node.name.starts_with("triton_");
}

bool IsCompiledCode(const Node& node) {
  return IsCompiledFrame(node) || IsGraphCall(node) ||
         node.name.starts_with("## Call CompiledFxGraph") ||
         IsOneOf(node.name, {"CompiledFunction", "CompiledFunctionBackward"});
}

bool IsStockOptimizerStep(const Node& node) {
  const std::string_view method = node.name.substr(node.name.find('#') + 1);
  return IsOptimizerStep(node) &&
         IsOneOf(method.substr(0, method.find('.')),
                 {"ASGD", "Adadelta", "Adafactor", "Adagrad", "Adam", "AdamW", "Adamax", "LBFGS",
                  "Muon", "NAdam", "RAdam", "RMSprop", "Rprop", "SGD", "SparseAdam"});
}

bool IsAutogradsOwn(const Node& node) {
  std::string_view name = node.name;
  if (name.ends_with("_copy")) name.remove_suffix(5);
  // Built-in backward functions have names that end in Backward0, Backward1, Backward0_copy, etc.
  return IsBackwardRange(node) || (name.size() > 1 && name.back() >= '0' && name.back() <= '9' &&
                                   name.substr(0, name.size() - 1).ends_with("Backward"));
}

bool MayBeCustomFunction(const Node& node) {
  const std::string_view name = node.name;
  const bool is_pytorchs = (name.starts_with("torch::") || name.starts_with("torch.")) &&
                           !name.starts_with("torch::autograd::CppNode");
  return (node.scope == 0 || IsBackwardFunction(node)) && CountTensors(node.inputs) > 0 &&
         !IsAutogradsOwn(node) && !is_pytorchs && !IsParamComms(node) && !IsBackendRange(node) &&
         !IsSubclassDispatch(node) && !IsModeDispatch(node);
}

}  // namespace et
