#pragma once

#include <string>
#include <vector>

#include "et/base/source_location.h"

namespace et {

// Where a thread is in the job's Python code. The locations last as long as the process.
struct CodePosition {
  const SourceLocation* location = nullptr;
  const SourceLocation* enclosing = nullptr;  // With the module that also ran at the last look.
  bool is_in_forward = false;                 // Of the module in `location`.
  bool is_in_c10d = false;                    // The innermost frame is torch.distributed's.
  bool is_in_transform = false;               // Deep in vmaps or the like, within that module.
};

struct GroupMembers {
  std::vector<int> ranks;  // Empty if torch.distributed did not make the group.
  std::string description;
};

// What the recorder asks of the job's Python. Any thread may ask, but none that holds a lock of
// the recorder's, since the answer takes the GIL.
class JobHost {
 public:
  virtual ~JobHost() = default;

  // In a backward pass, `forward` is where the forward operator was called.
  virtual CodePosition Locate(const SourceLocation* forward) = 0;
  virtual GroupMembers MembersOf(const std::string& group) = 0;
  virtual bool HasImportedSinceLastAsked() = 0;
  virtual bool IsCapturingGraph() = 0;
  // After an exception from Python was caught, which leaves it pending there.
  virtual void ForgetError() = 0;
};

}  // namespace et
