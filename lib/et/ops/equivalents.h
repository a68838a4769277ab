#pragma once

#include <span>
#include <string_view>

#include "et/trace/saved_graph.h"

namespace et {

// Operators that do the work of a fused kernel, as a saved graph for any size. The shapes of its
// inputs give the names of sizes their values, and so do an operator's results. The outputs of a
// function are buffers that it allocates. Tensors that no node makes are generated.
struct Equivalent {
  // Of labels or operators, separated by spaces. A star stands for any text.
  std::string_view names;
  // Where each input is: a position, an argument's name, or several to take the largest of.
  // "gradient" is that of each parameter in turn.
  std::string_view inputs;
  // What "forward." refers to, unless it is the function that this is the backward pass of.
  std::string_view forward;
  void (*sizes)(GraphSymbols&) = nullptr;  // Adds those that follow from the others.
  std::string_view graph;
};

std::span<const Equivalent> Equivalents();

}  // namespace et
