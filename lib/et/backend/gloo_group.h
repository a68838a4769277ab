#pragma once

#include "et/backend/c10d_launch.h"
#include "et/backend/rendezvous.h"

namespace et {

// The groups share their network devices: loopback if all ranks are on this machine, else the
// interfaces in GLOO_SOCKET_IFNAME, else the one that leads to rank 0.
GroupFactory MakeGlooGroupFactory(const Rendezvous& rendezvous);

// The calls that a group runs at once: as in PyTorch, two for each device.
int GlooWorkerCount(const Identity& identity);

}  // namespace et
