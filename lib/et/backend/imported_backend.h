#pragma once

#include <memory>
#include <string>

#include "et/backend/comm_backend.h"
#include "et/backend/python_host.h"

namespace et {

class Rendezvous;

// The c10d backend that a Python module has registered as `name`. `python` and `rendezvous` must
// outlive the backend.
std::unique_ptr<CommBackend> MakeImportedBackend(std::string name, PythonHost& python,
                                                 const Rendezvous& rendezvous);

}  // namespace et
