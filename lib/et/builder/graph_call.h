#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "et/builder/builder.h"
#include "et/trace/saved_graph.h"

namespace et {

// One call of a saved graph. It maps the graph's tensors, given by their number in the graph, to
// the trace's tensors, and adds the graph's operators to the program.
class GraphCall {
 public:
  // `inputs` must fit the graph's inputs.
  GraphCall(SavedGraph graph, Builder& builder, std::span<const RecordedTensor> inputs);

  // Whether `tensors` have the shapes and dtypes of the graph's tensors numbered `declared`.
  static bool Fit(const SavedGraph& graph, std::span<const std::size_t> declared,
                  std::span<const RecordedTensor> tensors);

  const SavedGraph& graph() const { return graph_; }
  const RecordedTensor& tensor(std::size_t number) const { return tensors_[number]; }
  bool AliasesInput(std::size_t tensor) const;

  // Makes graph tensor `tensor` be `recorded`, and moves its views into the storage of `recorded`.
  void Tie(std::size_t tensor, const RecordedTensor& recorded);
  // Marks the tensor as returned to the job, with the layout and storage of `recorded`.
  void Return(std::size_t tensor, const RecordedTensor& recorded);
  // Appends a clone of the tensor to the graph's operators, and returns the copy's number.
  std::size_t Copy(std::size_t tensor);

  // Adds one call of `op` to the program, with the graph's `operators` as its children. The call
  // outputs those of their results that were passed to Return or that other operators use.
  void AddPart(std::span<const std::size_t> operators, Builder::Slot slot, std::string_view op,
               std::string_view name, std::int64_t record_id = 0);

 private:
  Value ValueOf(const SavedGraph::Argument& argument);
  std::span<const Value> ValuesOf(std::span<const SavedGraph::Argument> arguments);

  SavedGraph graph_;
  Builder& builder_;
  std::vector<RecordedTensor> tensors_;
  std::vector<std::size_t> use_counts_;
  std::multimap<std::int64_t, std::size_t> by_storage_;  // Graph storage to tensor numbers.
  std::map<std::size_t, RecordedTensor> returned_;
  std::vector<std::int64_t> input_storages_;
};

}  // namespace et
