#ifndef ET_PROGRAM_COMM_LOG_H_
#define ET_PROGRAM_COMM_LOG_H_

#include <vector>

#include "et/base/finding.h"
#include "et/program/call_tree.h"
#include "et/program/recorded_call.h"
#include "et/trace/notes.h"
#include "et/trace/trace.h"

namespace et {

struct RecordedWait {
  NodeIndex node = kNoNode;
  // Into CommLog::calls: several for a batch of sends and receives, none for work that was
  // issued before the recording began.
  std::vector<std::size_t> calls;
};

// One rank's communication. A call that a functional collective, a c10d:: operator and an NCCL
// record all describe is here once, with what each of them knows.
struct CommLog {
  std::vector<DeclaredGroup> groups;
  std::vector<RecordedCall> calls;  // In the order issued.
  std::vector<RecordedWait> waits;  // NCCL's. Gloo records none.
  Findings findings;
};

CommLog ReadCommLog(const Trace& trace, const CallTree& tree, const Notes* notes = nullptr);

}  // namespace et

#endif  // ET_PROGRAM_COMM_LOG_H_
