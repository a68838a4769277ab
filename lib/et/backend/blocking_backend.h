#pragma once

#include <memory>

#include "et/backend/comm_backend.h"

namespace et {

// Runs each collective alone, between two barriers of its group, so that its latency holds neither
// a wait for late ranks nor the load of other calls. Sends and receives pass through.
std::unique_ptr<CommBackend> MakeBlockingBackend(std::unique_ptr<CommBackend> real);

}  // namespace et
