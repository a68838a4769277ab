#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/limits.h"
#include "et/base/result.h"
#include "et/trace/value.h"

namespace et {

// A graph of operators as data; docs/formats.md has the format. Each tensor is made once, by a node
// that precedes its uses, or else is an input or a constant.
struct SavedGraph {
  struct Tensor {
    TensorLayout layout;
    std::int64_t storage = 0;  // Counted within the graph.
    std::int64_t offset = 0;
  };
  struct Argument {
    Value::Kind kind = Value::Kind::kNone;
    Value number;  // Or a flag.
    std::string text;
    std::size_t tensor = 0;
    std::vector<Argument> items;
  };
  struct Operator {
    std::string schema;
    std::vector<Argument> inputs;
    std::vector<Argument> outputs;
    std::vector<std::size_t> uses;  // The tensors among those.
    std::vector<std::size_t> results;
  };

  std::vector<Tensor> tensors;
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> outputs;
  std::vector<Operator> operators;
  std::string pass;  // As Inductor was told: forward, backward or inference.
};

// What the names in a graph stand for, if it is written for any size.
struct GraphSymbols {
  std::map<std::string, std::vector<std::int64_t>, std::less<>> sizes;
  std::map<std::string, DType, std::less<>> dtypes;
  std::string device = "cpu";
};

// The error says what is wrong with the graph, or why the recorder could not save it.
Result<SavedGraph> ReadSavedGraph(std::string_view json, const Limits& limits = {},
                                  const GraphSymbols& symbols = {});

}  // namespace et
