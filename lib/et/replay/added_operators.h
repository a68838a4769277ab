#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "et/backend/python_host.h"
#include "et/launch/progress.h"
#include "et/program/program.h"
#include "et/replay/operators.h"

namespace et {

// One of the operators of ops/added_ops.h. `caveat` is set if it does not run the way it ran in the
// job.
struct AddedOperator : BoundOperator {
  std::string Caveat() const override { return caveat; }

  std::string caveat;
};

// Runs the operators of a graph one by one. The error says why one of them cannot run here.
Result<std::unique_ptr<AddedOperator>> BindGraph(const Program& program, NodeIndex graph,
                                                 const Device& device);

// A rank may take this long to compile, without counting as stalled.
inline constexpr std::chrono::hours kLongestCompilation{1};

// Binds the operators of ops/added_ops.h. Graphs are compiled here, before any pass.
class AddedOperators {
 public:
  // `python` may be null.
  AddedOperators(const Program& program, const Device& device, PythonHost* python,
                 Progress& progress)
      : program_(program), device_(device), python_(python), progress_(progress) {}

  // The error says why the node cannot run here.
  Result<std::unique_ptr<BoundOperator>> Bind(NodeIndex index);

 private:
  Result<std::int64_t> Prepare(const Node& node, const std::string& kind);
  Result<std::int64_t> Compile(NodeIndex index, BoundOperator& interpreter);

  const Program& program_;
  const Device& device_;
  PythonHost* python_;
  Progress& progress_;
  // By the node's first argument, which identifies its graph.
  std::map<std::string_view, Result<std::int64_t>> compiled_;
};

}  // namespace et
