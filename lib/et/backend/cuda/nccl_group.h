#pragma once

#include <string>

#include "et/backend/c10d_launch.h"
#include "et/backend/rendezvous.h"

namespace et {

// Of the header that this was compiled with.
std::string NcclVersion();

// The kind of process group that the factory makes.
std::string NcclGroupName();

// Fails if the LibTorch that was loaded has another NCCL than the one this was compiled against.
Status CheckNcclVersion();

GroupFactory MakeNcclGroupFactory(const Rendezvous& rendezvous, c10::Device device);

}  // namespace et
