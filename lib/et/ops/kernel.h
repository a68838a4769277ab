#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "et/ops/op_info.h"
#include "et/trace/trace.h"

namespace et {

// What one kernel asks of a device. It follows from the trace alone; cost/prices.h gives its time.
struct Kernel {
  double flops = 0;  // Of products, as they run: a causal mask saves half.
  ProductKind product = ProductKind::kMatrix;
  DType dtype = DType::kUnknown;
  double vector_steps = 0;  // Other arithmetic, in additions.
  double scalar_steps = 0;  // What goes one element at a time: comparing, drawing, looking up.
  double bytes_read = 0;
  double bytes_written = 0;
  double bytes_allocated = 0;
  double bytes_transferred = 0;  // Between the host and a GPU.
  int tensors = 1;               // A CPU runs a list one by one. 0 if it is fused into another.
  bool is_on_host = true;        // As recorded.
  bool allows_tf32 = false;

  auto operator<=>(const Kernel&) const = default;
};

// The operator taken as one kernel, whatever it calls. Empty if it touches no element.
std::optional<Kernel> KernelOf(const Node& node);

// Whether its inner calls are only helpers of a kernel of its own.
bool HasOwnKernel(const Node& node);

// Whether the host needs the values of its input to go on, and so would wait for a GPU.
bool ReadsOnHost(const Node& node);

// The dimension along which neighbours in memory lie, counted from the last, which is 0. It is -1
// if there are no such neighbours.
int InnermostDimension(const RecordedTensor& tensor);

// Under autocast the inputs still have the wider type, so the result is asked first.
DType ComputedIn(const Node& node);

// Those of the table in kernel.cc, for tests that hold it against LibTorch.
std::vector<std::string_view> ListKernelStems();

// "add" for aten::add, aten::add_ and aten::_foreach_add_.
std::string_view StemOf(std::string_view name);

}  // namespace et
