#pragma once

#include <memory>

#include "et/backend/comm_backend.h"

namespace et {

class Rendezvous;

// Returns a Gloo backend for the ranks of `rendezvous`, which must outlive the backend.
std::unique_ptr<CommBackend> MakeGlooBackend(const Rendezvous& rendezvous);

}  // namespace et
