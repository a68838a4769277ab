#pragma once

#include <vector>

#include "et/base/source_location.h"
#include "et/program/program.h"
#include "et/trace/kineto.h"

namespace et {

// Finds each node's source location: from the notes, else from a Kineto trace's stacks, else the
// nearest label's name is given as the module. A backward node gets its forward node's location.
class SourceFinder {
 public:
  // `program` must outlive the finder.
  explicit SourceFinder(const Program& program);

  SourceLocation operator()(NodeIndex node) const;

 private:
  const Program& program_;
  std::vector<const SourceLocation*> located_;  // For each node, its location or null.
  std::vector<NodeIndex> labels_;               // For each node, the nearest label.
};

}  // namespace et
