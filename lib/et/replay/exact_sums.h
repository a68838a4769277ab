#pragma once

#include <string>

#include "et/backend/comm_backend.h"

namespace et {

// Both leave alone a call that is no sum or average of real numbers. Its buffers must be
// contiguous, as they are in comm-only mode.

// Gives the call's inputs this rank's ExactShares.
void WriteExactShares(const PreparedComm& call, const IoTensors& tensors);

// Checks every element of the result. Empty if they are right.
std::string FindWrongSum(const PreparedComm& call, const IoTensors& tensors);

}  // namespace et
