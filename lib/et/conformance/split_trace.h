#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"

namespace et {

// A trace's text, split into nodes. Parsing and rewriting a Trace would repair the faults that a
// reduction must keep, so nodes are copied byte for byte, even broken ones.
class SplitTrace {
 public:
  struct Node {
    std::size_t begin = 0;  // Offset in the text, including leading white space.
    std::size_t end = 0;
    std::optional<NodeId> id;
    std::string name;
    std::optional<std::size_t> parent;  // The recorded parent's index in nodes().
    std::size_t parent_digits = 0;      // Offset of the parent's id in the text; 0 if none.
  };

  explicit SplitTrace(std::string text);

  const std::vector<Node>& nodes() const { return nodes_; }  // In the file's order.

  // The nearest first. A cycle ends the list.
  std::vector<std::size_t> Ancestors(std::size_t node) const;

  // The text with only the kept nodes. A node whose parent is gone gets its nearest kept ancestor.
  std::string Write(const std::vector<bool>& is_kept) const;

 private:
  std::string text_;
  std::vector<Node> nodes_;
};

}  // namespace et
