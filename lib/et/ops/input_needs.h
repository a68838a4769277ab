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

// What an operator asks of its inputs' values, given its recorded arguments and results.
std::vector<InputNeed> NeedsOf(const Node& node);

// What follows is for the table's entries.

using Shape = std::span<const std::int64_t>;

// 1 for a dimension that the shape lacks. A negative one counts from the end.
std::int64_t SizeAt(Shape shape, std::int64_t dim);
// Integers from 0 to before `limit`.
DataNeed Below(std::int64_t limit);

// Collects the needs of one node. Overloads differ in their arguments, so one that is absent or is
// no tensor has no shape, and a need of it is ignored.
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

  // The operator fails without it, or gives another shape.
  void Require(std::string_view argument, const DataNeed& need);
  // It only guides generated data.
  void Prefer(std::string_view argument, const DataNeed& need);
  // It gets such values in place of its input, which is left as it is.
  void RequireInstead(std::string_view argument, const DataNeed& need);
  void RequireInstead(const RecordedTensor& input, const DataNeed& need);
  void Add(const RecordedTensor& input, const DataNeed& need, bool is_required);

  std::vector<InputNeed> Take() && { return std::move(needs_); }

 private:
  const Node& node_;
  std::vector<InputNeed> needs_;
  std::unordered_map<const RecordedTensor*, std::size_t> positions_;  // Among the inputs.
};

}  // namespace et
