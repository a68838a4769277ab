#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "et/builder/builder.h"
#include "et/trace/saved_graph.h"

namespace et {

// One call of a saved graph: it ties the graph's tensors to the trace's, and adds its operators.
class GraphCall {
 public:
  // `inputs` must have the shapes and types of the graph's.
  GraphCall(SavedGraph graph, Builder& builder, std::span<const RecordedTensor> inputs);

  static bool Fit(const SavedGraph& graph, std::span<const std::size_t> declared,
                  std::span<const RecordedTensor> tensors);

  const SavedGraph& graph() const { return graph_; }
  const RecordedTensor& tensor(std::size_t number) const { return tensors_[number]; }
  bool IsInInput(std::size_t tensor) const;

  // The tensor is `recorded` from the start, and its views lie in the same storage.
  void Tie(std::size_t tensor, const RecordedTensor& recorded);
  // The tensor leaves the graph with the layout and storage of `recorded`.
  void Return(std::size_t tensor, const RecordedTensor& recorded);
  // Adds an operator that copies the tensor, and returns the copy.
  std::size_t Copy(std::size_t tensor);

  // Adds the given operators as one call of `op`, which returns those results that are returned
  // or that other operators use.
  void AddPart(std::span<const std::size_t> operators, Builder::Slot slot, std::string_view op,
               std::string_view name, std::int64_t record_id = 0);

 private:
  Value ValueOf(const SavedGraph::Argument& argument);
  std::span<const Value> ValuesOf(std::span<const SavedGraph::Argument> arguments);

  SavedGraph graph_;
  Builder& builder_;
  std::vector<RecordedTensor> tensors_;
  std::vector<std::size_t> use_counts_;
  std::multimap<std::int64_t, std::size_t> by_storage_;  // The graph's.
  std::map<std::size_t, RecordedTensor> returned_;
  std::vector<std::int64_t> input_storages_;
};

}  // namespace et
