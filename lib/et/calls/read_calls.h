#pragma once

#include "et/program/program.h"

namespace et {

// The calls, waits and groups among the program's nodes.
RecordedComms ReadCalls(const Program& program);

// Adds the groups, reductions, senders and waits in `notes` to the program's calls, and sets
// Program::history.
void AddNotedCalls(const Notes& notes, Program& program);

}  // namespace et
