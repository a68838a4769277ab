#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"

namespace et {

// A trace's text, cut into nodes. Writing a parsed Trace would mend the very faults that a
// reduction must keep, so nodes are copied byte for byte, broken ones too.
class SplitTrace {
 public:
  struct Node {
    std::size_t begin = 0;  // With the white space before it.
    std::size_t end = 0;
    std::optional<NodeId> id;
    std::string name;
    std::optional<std::size_t> parent;  // Into nodes(), as recorded.
    std::size_t parent_digits = 0;      // Where the parent's id stands in the text.
  };

  explicit SplitTrace(std::string text);

  const std::vector<Node>& nodes() const { return nodes_; }  // In the file's order.

  // The nearest first. A cycle ends the list.
  std::vector<std::size_t> Ancestors(std::size_t node) const;

  // The file with only the nodes marked. One that loses its parent gets the nearest ancestor left.
  std::string Write(const std::vector<bool>& is_kept) const;

 private:
  std::string text_;
  std::vector<Node> nodes_;
};

}  // namespace et
