#include "et/program/kernel_switches.h"

#include <string>

#include "et/ops/op_info.h"

namespace et {
namespace {

// A job on the CPU says nothing about a GPU's kernels.
KernelSwitches NotedSwitches(const Notes& notes) {
  const auto noted = [&](const std::string& name) {
    const auto found = notes.switches.find(name);
    return found != notes.switches.end() ? std::optional(found->second) : std::nullopt;
  };
  if (!notes.is_on_gpu) return {.mkldnn_enabled = noted("mkldnn")};
  return {.cudnn_enabled = noted("cudnn"),
          .cudnn_benchmark = noted("cudnn_benchmark"),
          .cudnn_deterministic = noted("cudnn_deterministic"),
          .cudnn_allows_tf32 = noted("cudnn_tf32"),
          .matmul_allows_tf32 = noted("matmul_tf32"),
          .flash_attention = noted("flash_attention"),
          .efficient_attention = noted("efficient_attention"),
          .cudnn_attention = noted("cudnn_attention"),
          .math_attention = noted("math_attention")};
}

}  // namespace

KernelSwitches FindKernelSwitches(const Trace& trace, const Notes* notes) {
  KernelSwitches switches = notes != nullptr ? NotedSwitches(*notes) : KernelSwitches();
  for (const Node& node : trace.nodes) {
    if (node.schema == nullptr || !InfoOf(node).shows_cudnn_switches) continue;
    switches.cudnn_enabled = node.Argument("cudnn_enabled").boolean();
    switches.cudnn_benchmark = node.Argument("benchmark").boolean();
    switches.cudnn_deterministic = node.Argument("deterministic").boolean();
    switches.cudnn_allows_tf32 = node.Argument("allow_tf32").boolean();
    break;
  }
  return switches;
}

}  // namespace et
