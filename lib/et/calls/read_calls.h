#pragma once

#include "et/program/program.h"

namespace et {

// The calls, waits and groups among the program's nodes.
RecordedComms ReadCalls(const Program& program);

// Gives the program's calls their groups, reductions, senders and waits, and makes its history.
void AddNotedCalls(const Notes& notes, Program& program);

}  // namespace et
