#include "et/isolation/own_sockets.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <memory>
#include <sstream>

#include "et/base/text.h"
#include "et/isolation/system_errors.h"

namespace et {
namespace fs = std::filesystem;
namespace {

struct HostAndPort {
  std::string host;
  int port = 0;
};

HostAndPort NumericAddress(const sockaddr* address) {
  std::array<char, NI_MAXHOST> host = {};
  std::array<char, NI_MAXSERV> port = {};
  getnameinfo(address, sizeof(sockaddr_in6), host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  std::string_view text = host.data();
  constexpr std::string_view kMappedIpv4 = "::ffff:";
  if (text.starts_with(kMappedIpv4)) text.remove_prefix(kMappedIpv4.size());
  return {std::string(text), ParseInteger<int>(port.data()).value_or(0)};
}

bool IsThisHost(const std::string& host) {
  if (host.starts_with("127.") || IsOneOf(host, {"0.0.0.0", "::", "::1"})) return true;
  ifaddrs* first = nullptr;
  Require(getifaddrs(&first) == 0);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const sockaddr* const own = each->ifa_addr;
    if (own != nullptr && (own->sa_family == AF_INET || own->sa_family == AF_INET6) &&
        NumericAddress(own).host == host) {
      return true;
    }
  }
  return false;
}

// Returns "socket:[INODE]" for each socket on `port` that is in `state`. `state` is the hexadecimal
// code in /proc/net: 0A for a listening TCP socket, 07 for an unconnected UDP one.
std::vector<std::string> SocketsAt(int port, std::string_view protocol, std::string_view state) {
  std::vector<std::string> listeners;
  for (const char* const version : {"", "6"}) {
    std::ifstream in(fmt::format("/proc/net/{}{}", protocol, version));
    for (std::string line; std::getline(in, line);) {
      std::array<std::string, 10> fields;
      std::istringstream words(line);
      for (std::string& field : fields) words >> field;
      if (fields[3] == state && fields[1].ends_with(fmt::format(":{:04X}", port))) {
        listeners.push_back(fmt::format("socket:[{}]", fields[9]));
      }
    }
  }
  return listeners;
}

// The C library looks up user and group names through these sockets.
bool IsNameService(std::string_view path) {
  return path.ends_with("/run/nscd/socket") || path == "/var/lib/sss/pipes/nss" ||
         path.ends_with("/run/nslcd/socket") || path.starts_with("/run/systemd/userdb/");
}

}  // namespace

void OwnSockets::Prepare() const { fs::create_directory(folder_); }

fs::path OwnSockets::FileOf(std::string_view name) const {
  return folder_ /
         fmt::format("{:08x}", static_cast<std::uint32_t>(std::hash<std::string_view>()(name)));
}

void OwnSockets::Add(std::string_view name) const { Require(std::ofstream(FileOf(name)).good()); }

void OwnSockets::Refuse(const std::string& what) const {
  constexpr std::size_t kMostKept = 16;
  const std::vector<std::string> earlier = Refused();
  if (earlier.size() < kMostKept && std::ranges::count(earlier, what) == 0) {
    std::ofstream(folder_ / "refused", std::ios::app) << what + '\n';
  }
  FailCall(ENETUNREACH);
}

std::vector<std::string> OwnSockets::Refused() const {
  std::vector<std::string> refused;
  std::ifstream in(folder_ / "refused");
  for (std::string line; std::getline(in, line) && !in.eof();) {
    if (std::ranges::count(refused, line) == 0) refused.push_back(line);
  }
  return refused;
}

void OwnSockets::RequireOwnName(const std::string& name) const {
  if (!fs::exists(FileOf(name)) && !IsNameService(name)) Refuse("the socket " + Printable(name));
}

void OwnSockets::RequireOwnAddress(std::string_view address) const {
  constexpr int kDnsPort = 53;
  sockaddr_storage storage = {};
  std::memcpy(&storage, address.data(), std::min(address.size(), sizeof storage));
  // AF_UNSPEC disconnects a socket, and AF_NETLINK talks only to the kernel.
  if (storage.ss_family == AF_UNSPEC || storage.ss_family == AF_NETLINK) return;
  if (storage.ss_family != AF_INET && storage.ss_family != AF_INET6) {
    Refuse(fmt::format("an address of family {}", storage.ss_family));
  }
  const auto [host, port] = NumericAddress(reinterpret_cast<const sockaddr*>(&storage));
  if (port == kDnsPort) Refuse("a name server");
  if (IsThisHost(host)) {
    std::vector<std::string> listeners = SocketsAt(port, "tcp", "0A");
    if (listeners.empty()) listeners = SocketsAt(port, "udp", "07");
    if (listeners.empty()) FailCall(ECONNREFUSED);  // A rank may listen there later.
    const auto is_own = [&](const std::string& name) { return fs::exists(FileOf(name)); };
    if (std::ranges::all_of(listeners, is_own)) return;
  }
  Refuse(fmt::format("{} port {}", host, port));
}

std::string OwnSockets::ShortPathOf(const fs::path& socket) const {
  const fs::path link = FileOf(socket.parent_path().string() + "/");
  Require(symlink(socket.parent_path().c_str(), link.c_str()) == 0 || errno == EEXIST);
  return link / socket.filename();
}

}  // namespace et
