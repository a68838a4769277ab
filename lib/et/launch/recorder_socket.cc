#include "et/launch/recorder_socket.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cerrno>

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

// `call` is bind or connect.
bool CallWithName(decltype(connect)* call, const Descriptor& socket, const std::string& name) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  const std::size_t size = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + size) == 0;
}

}  // namespace

bool RecorderSocket::IsBound(const std::filesystem::path& folder) {
  return CallWithName(connect, NewSocket(), SocketName(folder, ""));
}

Result<RecorderSocket> RecorderSocket::Bind(const std::filesystem::path& folder,
                                            std::string_view suffix) {
  RecorderSocket own;
  own.name_ = SocketName(folder, suffix);
  own.socket_ = NewSocket();
  // Any other error is ignored, because the job can run without the socket.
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
