#ifndef ET_PROGRAM_CALL_HISTORY_H_
#define ET_PROGRAM_CALL_HISTORY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "et/program/collective.h"
#include "et/program/comm_log.h"
#include "et/trace/notes.h"
#include "et/trace/trace.h"

namespace et {

// One of the calls that a rank's notes hold.
struct PastCall {
  int signature = 0;  // Into CallHistory::signatures.
  int place = -1;     // This and the next are into CallHistory::places.
  int wait_place = -1;
  std::int64_t turn = 0;
  std::int64_t number = -1;
  std::optional<NodeId> node;       // If the trace has it.
  std::optional<int> waited_after;  // So many of the history's calls came before its wait.
  CallState state = CallState::kUnknown;
  bool has_failed = false;
  bool is_in_forward = false;
};

// A rank's calls by its notes alone, which have them even if the rank was killed.
struct CallHistory {
  int world_size = 1;
  bool is_closed = false;  // The recorder ended them itself.
  bool has_whole_step = false;
  bool has_exited = false;
  bool is_left_out = false;  // Of a dry run, so nothing is known of the rank.
  std::vector<DeclaredGroup> groups;
  std::vector<Collective> signatures;  // A job repeats a few calls many times.
  std::vector<SourceLocation> places;
  std::vector<PastCall> calls;
  double idle_s = 0;
  int idle_place = -1;
  double usual_idle_s = 0;  // The longest at that place which the rank got past.

  const SourceLocation* FindPlace(int place) const { return place >= 0 ? &places[place] : nullptr; }
};

// Calls on a group whose members are not known are left out.
CallHistory MakeCallHistory(const Notes& notes, const Trace& trace, const CommLog& log);

}  // namespace et

#endif  // ET_PROGRAM_CALL_HISTORY_H_
