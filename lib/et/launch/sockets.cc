#include "et/launch/sockets.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <memory>

#include "et/base/files.h"
#include "et/base/text.h"

namespace et {
namespace {

std::string SocketName(const std::filesystem::path& folder, std::string_view suffix) {
  struct stat status = {};
  stat(folder.c_str(), &status);
  return fmt::format("et_record-{}-{}-{}", status.st_dev, status.st_ino, suffix);
}

Descriptor NewSocket() {
  return Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// Calls `call`, which is bind or connect, with the abstract Unix address `name`.
bool CallWithName(decltype(connect)* call, const Descriptor& socket, const std::string& name) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  const std::size_t size = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + size) == 0;
}

}  // namespace

Result<Listener> ListenOnLoopback(int port) {
  Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  const int reuse = port != 0 ? 1 : 0;  // A fixed port may be in TIME_WAIT from the last run.
  if (!listener.is_open() ||
      setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)) != 0 ||
      bind(listener.get(), generic, size) != 0 || listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), generic, &size) != 0) {
    return MachineError(
        fmt::format("cannot listen on 127.0.0.1, port {}: {}", port, SystemReason()));
  }
  return Listener{std::move(listener), ntohs(address.sin_port)};
}

std::optional<std::string> LocalAddressTowards(const std::string& host) {
  const addrinfo wanted{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), "9", &wanted, &found) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  // Connecting a datagram socket only picks the route.
  const Descriptor probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage local{};
  auto* const generic = reinterpret_cast<sockaddr*>(&local);
  socklen_t size = sizeof(local);
  std::array<char, NI_MAXHOST> text{};
  if (connect(probe.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(probe.get(), generic, &size) != 0 ||
      getnameinfo(generic, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return std::nullopt;
  }
  return text.data();
}

std::optional<int> PeerProcess(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer.pid;
}

bool RecorderSocket::IsBound(const std::filesystem::path& folder) {
  return CallWithName(connect, NewSocket(), SocketName(folder, ""));
}

Result<RecorderSocket> RecorderSocket::Bind(const std::filesystem::path& folder,
                                            std::string_view suffix) {
  RecorderSocket own;
  own.name_ = SocketName(folder, suffix);
  own.socket_ = NewSocket();
  // Errors other than EADDRINUSE are ignored, because the job can run without the socket.
  if (!CallWithName(bind, own.socket_, own.name_) && errno == EADDRINUSE) {
    return UsageError(
        fmt::format("a running job is recording to {}; choose another folder", folder.string()));
  }
  return own;
}

void RecorderSocket::Receive() {
  std::array<char, 1024> message = {};
  for (ssize_t size = 0; (size = recv(socket_.get(), message.data(), message.size(), 0)) > 0;) {
    if (best_.empty() || message.front() > best_.front()) {
      best_ = Printable(std::string_view(message.data(), size));
    }
  }
}

}  // namespace et
