#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace et {

// The sockets that isolated jobs listen on. Jobs may reach no others, because another program on
// this host could be a proxy, a database or a dashboard. The set is kept in files, so that several
// processes can share it.
class OwnSockets {
 public:
  explicit OwnSockets(const std::filesystem::path& scratch) : folder_(scratch / "sockets") {}
  void Prepare() const;

  // Lets jobs reach `name`: a Unix socket's path or abstract name, or "socket:[INODE]" for TCP.
  void Add(std::string_view name) const;

  // These throw std::system_error unless the job may reach the socket. `address` holds a sockaddr.
  void RequireOwnName(const std::string& name) const;
  void RequireOwnAddress(std::string_view address) const;

  std::vector<std::string> Refused() const;

  // Returns a short path to `socket`, through a symlink, because sockaddr_un holds only 107 bytes.
  std::string ShortPathOf(const std::filesystem::path& socket) const;
  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path FileOf(std::string_view name) const;
  [[noreturn]] void Refuse(const std::string& what) const;

  std::filesystem::path folder_;
};

}  // namespace et
