#pragma once

#include <memory>

#include "et/backend/comm_backend.h"

namespace et {

// Shows each call of `backend` to PyTorch's observer as the c10d:: operator that a job would have
// used, with the backend's own nodes inside it. A replay bypasses the dispatcher, which does that
// for a job.
std::unique_ptr<CommBackend> MakeRecordedBackend(std::unique_ptr<CommBackend> backend);

}  // namespace et
