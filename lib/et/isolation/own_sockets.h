#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace et {

// The sockets that isolated jobs listen on, which are all that they may reach. Another program on
// this host could be a proxy, a database or a dashboard. Several processes share it, through files.
class OwnSockets {
 public:
  explicit OwnSockets(const std::filesystem::path& scratch) : folder_(scratch / "sockets") {}
  void Prepare() const;

  // `name` is a Unix socket's path or abstract name, or what /proc calls a TCP socket.
  void Add(std::string_view name) const;

  // These throw std::system_error unless the job may go on. `address` is a sockaddr.
  void RequireOwnName(const std::string& name) const;
  void RequireOwnAddress(std::string_view address) const;

  std::vector<std::string> Refused() const;

  // A short path for a socket, since its address has room for only 107 bytes.
  std::string ShortPathOf(const std::filesystem::path& socket) const;
  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path FileOf(std::string_view name) const;
  [[noreturn]] void Refuse(const std::string& what) const;

  std::filesystem::path folder_;
};

}  // namespace et
