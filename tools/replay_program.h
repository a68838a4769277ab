#ifndef ET_TOOLS_REPLAY_PROGRAM_H_
#define ET_TOOLS_REPLAY_PROGRAM_H_

#include "replay_flags.h"

namespace et {

// The whole of et_replay or comm_replay: a supervisor, or one rank.
int RunReplayProgram(Front front, int argc, char** argv) noexcept;

}  // namespace et

#endif  // ET_TOOLS_REPLAY_PROGRAM_H_
