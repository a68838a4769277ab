#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "et/base/descriptor.h"
#include "et/base/result.h"

namespace et {

struct Listener {
  Descriptor socket;
  int port = 0;
};

// Listens on 127.0.0.1 only, and on a free port if `port` is 0. A TCPStore that opened its own
// socket would listen on every interface.
Result<Listener> ListenOnLoopback(int port);

// This machine's address on the route to `host`, found without sending anything.
std::optional<std::string> LocalAddressTowards(const std::string& host);

// `address` must be numeric, not a host name.
inline bool IsLoopback(std::string_view address) {
  return address.starts_with("127.") || address == "::1";
}

// The process at the other end of a local socket.
std::optional<int> PeerProcess(int socket);

}  // namespace et
