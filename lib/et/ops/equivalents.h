#pragma once

#include <span>
#include <string_view>

#include "et/trace/saved_graph.h"

namespace et {

// A graph of ATen operators that does the work of a fused kernel. Its sizes are symbols, which get
// their values from the shapes of the recorded inputs and results. An autograd function records no
// results, so the buffers that it allocates serve as outputs. Tensors that no node of the graph
// produces are generated.
struct Equivalent {
  // The labels or operators that it replaces, separated by spaces. A star matches any text.
  std::string_view names;
  // Selects each input of the graph: by position, by argument name, or as the largest of "a|b". The
  // prefix "forward." selects from the forward call. "gradient" runs the graph once for each
  // parameter's gradient.
  std::string_view inputs;
  // The forward call's name. If empty, it is the autograd function that this is the backward of.
  std::string_view forward;
  void (*sizes)(GraphSymbols&) = nullptr;  // Computes the sizes that no shape gives directly.
  std::string_view graph;
};

std::span<const Equivalent> Equivalents();

}  // namespace et
