#pragma once

#include <string>

#include "et/backend/c10d_launch.h"
#include "et/backend/rendezvous.h"

namespace et {

// The version of the nccl.h that this was compiled with.
std::string NcclVersion();

// The name of the c10d class that MakeNcclGroupFactory creates.
std::string NcclGroupName();

// Fails if the loaded LibTorch's NCCL version differs from the one this was compiled against.
Status CheckNcclVersion();

GroupFactory MakeNcclGroupFactory(const Rendezvous& rendezvous, c10::Device device);

}  // namespace et
