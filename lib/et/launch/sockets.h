#pragma once

#include <filesystem>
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

// Returns the pid of the process at the other end of a Unix socket.
std::optional<int> PeerProcess(int socket);

// An abstract Unix socket named after the output folder. The job's processes use it to tell
// et_record why they left no recording. It also locks the folder against a second et_record on this
// host, since a name can be bound only once. Unlike a lock file, it disappears when its process is
// killed and needs no disk space.
class RecorderSocket {
 public:
  // Several sockets can be bound for one folder if their `suffix` differs.
  static Result<RecorderSocket> Bind(const std::filesystem::path& folder, std::string_view suffix);

  static bool IsBound(const std::filesystem::path& folder);  // Checks the name with no suffix.

  const std::string& name() const { return name_; }  // Omits the abstract name's leading NUL.

  // Call this regularly, because the kernel queues only a few messages.
  void Receive();
  // Returns the first reason with the highest leading digit, which tells how far its sender got.
  std::string BestReason() const { return best_.empty() ? "" : best_.substr(1); }

 private:
  Descriptor socket_;
  std::string name_;
  std::string best_;
};

}  // namespace et
