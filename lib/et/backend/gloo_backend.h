#pragma once

#include <memory>

#include "et/backend/comm_backend.h"

namespace et {

class Rendezvous;

// c10d's Gloo backend between the ranks of `rendezvous`, which must outlive it.
std::unique_ptr<CommBackend> MakeGlooBackend(const Rendezvous& rendezvous);

}  // namespace et
