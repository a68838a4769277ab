#pragma once

#include <span>
#include <string_view>

#include "et/trace/saved_graph.h"

namespace et {

// A graph of ATen operators that replaces a fused kernel. Its symbolic sizes are bound to the
// shapes of the recorded inputs and results. An autograd function records no results, so the
// buffers that it allocates are used as the outputs. Any other tensor that the graph reads but does
// not produce is filled with generated data.
struct Equivalent {
  // The labels or operators that it replaces, separated by spaces. A star matches any text.
  std::string_view names;
  // One space-separated entry per graph input: a position or argument name in the recorded call.
  // "a|b" picks the largest tensor, and "forward.a" reads from the forward call. The special value
  // "gradient" runs the graph once for each parameter's gradient.
  std::string_view inputs;
  // A pattern for the forward call's name. If empty, that name must be a prefix of the backward's.
  std::string_view forward;
  void (*sizes)(GraphSymbols&) = nullptr;  // Computes the sizes that no shape gives directly.
  std::string_view graph;
};

std::span<const Equivalent> Equivalents();

}  // namespace et
