#pragma once

#include <memory>

#include "et/backend/comm_backend.h"

namespace et {

// Lets one rank of a job run alone. Nothing is sent: each output is filled at once with the rank's
// own data, as if its peers had sent the same, and a reduction leaves that data unchanged.
std::unique_ptr<CommBackend> MakeEmulatedBackend();

}  // namespace et
