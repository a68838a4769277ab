#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "et/ops/data_need.h"
#include "et/trace/trace.h"

namespace et {

// The constraints on an operator's input values, given its recorded arguments and results.
std::vector<InputNeed> NeedsOf(const Node& node);

// The rest of this file is for writing OpInfo::needs functions.

using Shape = std::span<const std::int64_t>;

// Returns 1 if the shape has no such dimension. A negative `dim` counts from the end.
std::int64_t SizeAt(Shape shape, std::int64_t dim);
// Returns a need for integers in [0, limit).
DataNeed Below(std::int64_t limit);

// Collects the needs of one node. Overloads differ in their arguments, so an argument that is
// absent or is not a tensor has an empty shape, and needs on it are ignored.
class InputNeeds {
 public:
  explicit InputNeeds(const Node& node) : node_(node) {}

  const Node& node() const { return node_; }
  const RecordedTensor* TensorAt(std::string_view argument) const {
    return node_.Argument(argument).tensor();
  }
  std::int64_t IntAt(std::string_view argument) const {
    return node_.Argument(argument).integer().value_or(0);
  }
  Shape ShapeOf(std::string_view argument) const;
  Shape OutputShape(std::size_t output = 0) const;

  // Adds a need that must be met, or the operator fails or returns another shape.
  void Require(std::string_view argument, const DataNeed& need);
  // Adds a need that only guides data generation, as the operator accepts other values too.
  void Prefer(std::string_view argument, const DataNeed& need);
  // Gives the operator a separate tensor that meets `need`. Its real input is left unchanged.
  void RequireInstead(std::string_view argument, const DataNeed& need);
  void RequireInstead(const RecordedTensor& input, const DataNeed& need);
  void Add(const RecordedTensor& input, const DataNeed& need, bool is_required);

  std::vector<InputNeed> Take() && { return std::move(needs_); }

 private:
  const Node& node_;
  std::vector<InputNeed> needs_;
  std::unordered_map<const RecordedTensor*, std::size_t> positions_;  // Index in TensorsOf(inputs).
};

}  // namespace et
