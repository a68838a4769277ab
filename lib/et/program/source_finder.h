#ifndef ET_PROGRAM_SOURCE_FINDER_H_
#define ET_PROGRAM_SOURCE_FINDER_H_

#include <vector>

#include "et/base/source_location.h"
#include "et/program/rank_program.h"
#include "et/trace/kineto.h"

namespace et {

// Where in the job's code each node is: by the notes, else by a Kineto trace's stacks, else by the
// nearest label, which is given as the module. Backward work has the place of its forward.
class SourceFinder {
 public:
  // Both must outlive it. `kineto` may be null.
  SourceFinder(const RankProgram& program, const KinetoTimes* kineto);

  SourceLocation operator()(NodeIndex node) const;

 private:
  const RankProgram& program_;
  std::vector<const SourceLocation*> located_;  // For each node, as is the next.
  std::vector<NodeIndex> labels_;
};

}  // namespace et

#endif  // ET_PROGRAM_SOURCE_FINDER_H_
