#include "et/program/kernel_switches.h"

#include "et/ops/op_info.h"

namespace et {

KernelSwitches FindKernelSwitches(const Trace& trace) {
  for (const Node& node : trace.nodes) {
    if (node.schema == nullptr || !InfoOf(node).shows_cudnn_switches) continue;
    return {node.Argument("cudnn_enabled").boolean(), node.Argument("benchmark").boolean(),
            node.Argument("deterministic").boolean(), node.Argument("allow_tf32").boolean()};
  }
  return {};
}

}  // namespace et
