#ifndef ET_BACKEND_GLOO_GROUP_H_
#define ET_BACKEND_GLOO_GROUP_H_

#include <functional>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "et/backend/rendezvous.h"
#include "et/comm/routing.h"

namespace et {

// Connects the members of the group with the given number, and throws if it cannot.
using GroupFactory = std::function<c10::intrusive_ptr<c10d::Backend>(int group, Seat seat)>;

// The groups share one network device: loopback if all ranks are on this machine, else the
// interface in GLOO_SOCKET_IFNAME, else the one that leads to rank 0.
GroupFactory MakeGlooGroupFactory(const Rendezvous& rendezvous);

}  // namespace et

#endif  // ET_BACKEND_GLOO_GROUP_H_
