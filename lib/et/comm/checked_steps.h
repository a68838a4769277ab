#pragma once

#include <span>

#include "et/comm/call_log.h"

namespace et {

// Puts the calls of a dry run's later steps in the order in which they were issued. Its notes hold
// each distinct step once. A step is left out if every rank only does what it did in two earlier
// steps, after the same step as then, since it could show nothing new.
void UnrollCheckedSteps(std::span<CallLog> logs);

}  // namespace et
