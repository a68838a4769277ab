#pragma once

#include <vector>

#include "et/base/source_location.h"
#include "et/program/program.h"
#include "et/trace/kineto.h"

namespace et {

// Where in the job's code each node is: by the notes, else by a Kineto trace's stacks, else by the
// nearest label, which is given as the module. Backward work has the place of its forward.
class SourceFinder {
 public:
  // `program` must outlive it.
  explicit SourceFinder(const Program& program);

  SourceLocation operator()(NodeIndex node) const;

 private:
  const Program& program_;
  std::vector<const SourceLocation*> located_;  // For each node, as is the next.
  std::vector<NodeIndex> labels_;
};

}  // namespace et
