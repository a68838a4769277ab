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

// An operator for code that the job's dispatcher did not see, such as a compiled graph or a Triton
// kernel (see ops/added_ops.h). `caveat` is set if it runs differently than it did in the job.
struct AddedOperator : BoundOperator {
  std::string Caveat() const override { return caveat; }

  std::string caveat;
};

// Returns an operator that runs the graph's operators one by one. Fails if one cannot run here.
Result<std::unique_ptr<AddedOperator>> BindGraph(const Program& program, NodeIndex graph,
                                                 const Device& device);

// A rank that is compiling does not count as stalled until this much time has passed.
inline constexpr std::chrono::hours kLongestCompilation{1};

// Binds the operators of ops/added_ops.h. Graphs are compiled here, before any pass.
class AddedOperators {
 public:
  // `python` may be null.
  AddedOperators(const Program& program, const Device& device, PythonHost* python,
                 Progress& progress)
      : program_(program), device_(device), python_(python), progress_(progress) {}

  // Returns the node's operator, or an error that says why the node cannot run here.
  Result<std::unique_ptr<BoundOperator>> Bind(NodeIndex index);

 private:
  Result<std::int64_t> Prepare(const Node& node, const std::string& kind);
  Result<std::int64_t> Compile(NodeIndex index, BoundOperator& interpreter);

  const Program& program_;
  const Device& device_;
  PythonHost* python_;
  Progress& progress_;
  // PythonHost::Prepare's result for each graph. The key is the graph node's first argument.
  std::map<std::string_view, Result<std::int64_t>> compiled_;
};

}  // namespace et
