#pragma once

#include "et/backend/c10d_launch.h"
#include "et/backend/rendezvous.h"

namespace et {

// All groups from one factory share network devices: loopback if all ranks are on this machine,
// else the interfaces in GLOO_SOCKET_IFNAME, else the interface that leads to rank 0.
GroupFactory MakeGlooGroupFactory(const Rendezvous& rendezvous);

// How many calls a group runs at once: two for each network device, as in PyTorch.
int GlooWorkerCount(const Identity& identity);

}  // namespace et
