#include "et/isolation/call_guard.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "et/base/files.h"
#include "et/base/text.h"
#include "et/isolation/system_errors.h"

namespace et {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kFamilyBytes = offsetof(sockaddr_un, sun_path);

template <typename Value>
Value ValueIn(std::string_view bytes) {
  Value value = {};
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

std::string ReadAddress(const Tracee& call, std::uint64_t address, socklen_t size) {
  if (size > sizeof(sockaddr_storage)) FailCall(EINVAL);
  return call.Read(address, size);
}

std::string AbsolutePath(const Tracee& call, int folder, const std::string& path) {
  if (path.starts_with('/')) return path;
  const std::string base = fs::read_symlink(call.LinkTo(folder));
  if (!base.starts_with('/')) FailCall(ENOTDIR);
  return base + "/" + path;
}

// Whether `request.path` and `redirected` name the same file. The path is then left as it is,
// because an executed script would see a replaced path as its own name.
bool ReachesSameFile(const PathRequest& request, const std::string& redirected) {
  if (redirected == request.path) return true;
  if (redirected.starts_with("/proc/") && request.path.starts_with("/proc/")) return true;
  struct stat given = {};
  struct stat wanted = {};
  const int flags = request.follows_link ? 0 : AT_SYMLINK_NOFOLLOW;
  return request.use <= PathUse::kRead &&
         fstatat(AT_FDCWD, request.path.c_str(), &given, flags) == 0 &&
         fstatat(AT_FDCWD, redirected.c_str(), &wanted, flags) == 0 &&
         given.st_dev == wanted.st_dev && given.st_ino == wanted.st_ino;
}

}  // namespace

CallGuard::CallGuard(const Isolation& isolation)
    : isolation_(isolation), files_(isolation.scratch), sockets_(isolation.scratch) {}

CallChange CallGuard::Judge(const Tracee& call) {
  switch (call.number()) {
    case SYS_listen:
      sockets_.Add(fs::read_symlink(call.LinkTo(static_cast<int>(call.argument(0)))).string());
      return {};
    case SYS_bind:
    case SYS_connect:
      return JudgeAddress(call, 1);
    case SYS_sendto:
      return call.argument(4) == 0 ? CallChange() : JudgeAddress(call, 4);
    case SYS_sendmsg:
    case SYS_sendmmsg: {
      const std::uint32_t count = call.number() == SYS_sendmsg ? 1 : call.argument(2);
      for (std::uint32_t i = 0; i < count; ++i) {
        const auto message =
            ValueIn<msghdr>(call.Read(call.argument(1) + (i * sizeof(mmsghdr)), sizeof(msghdr)));
        if (message.msg_name == nullptr) continue;
        const auto name = reinterpret_cast<std::uintptr_t>(message.msg_name);
        RedirectAddress(call, ReadAddress(call, name, message.msg_namelen));
      }
      return {};
    }
    default:
      const auto form = std::ranges::find(FileCalls(), call.number(), &FileCall::number);
      return form == FileCalls().end() ? CallChange() : JudgeFileCall(call, *form);
  }
}

bool CallGuard::IsShared(std::string_view path) const {
  const auto holds = [&](const fs::path& folder) { return IsUnder(path, folder.native()); };
  return (holds(sockets_.folder()) || std::ranges::any_of(isolation_.shared, holds)) &&
         !Contains(path, "/..");
}

// Whether a descriptor's `link` in /proc leads to a file outside the scratch and shared folders.
bool CallGuard::IsRealFile(const std::string& link) const {
  struct stat status = {};
  if (stat(link.c_str(), &status) != 0) FailCall(EBADF);
  const std::string path = fs::read_symlink(link);
  return status.st_nlink > 0 && path.starts_with('/') && files_.WithoutScratch(path) == path &&
         !IsShared(path);
}

CallChange CallGuard::JudgeFileCall(const Tracee& call, const FileCall& form) {
  CallChange change;
  for (const PathArgument& argument : form.paths) {
    const auto given = [&](int position) { return position != PathArgument::kNone; };
    const int folder =
        given(argument.folder) ? static_cast<int>(call.argument(argument.folder)) : AT_FDCWD;
    const std::uint64_t address = given(argument.path) ? call.argument(argument.path) : 0;
    const std::string path = address != 0 ? call.ReadPath(address) : "";
    PathRequest request = RequestOf(call, argument);
    if (path.empty()) {  // The call acts on an open file, which cannot be redirected.
      if (argument.use != PathUse::kChange || !IsRealFile(call.LinkTo(folder))) continue;
      if (form.paths.size() > 1) FailCall(EXDEV);
      return {.is_skipped = true};
    }
    if (IsShared(path)) continue;
    request.path = AbsolutePath(call, folder, path);
    const std::string redirected = files_.Redirect(request);
    if (!ReachesSameFile(request, redirected)) {
      change.replacements.push_back({argument.path, redirected + '\0'});
    }
  }
  return change;
}

CallChange CallGuard::JudgeAddress(const Tracee& call, int argument) {
  const std::string address =
      ReadAddress(call, call.argument(argument), call.argument(argument + 1));
  std::string redirected = RedirectAddress(call, address);
  if (redirected == address) return {};
  return {.replacements = {{argument, std::move(redirected), /*has_size=*/true}}};
}

std::string CallGuard::RedirectAddress(const Tracee& call, const std::string& address) {
  const bool binds = call.number() == SYS_bind;
  const bool is_checked = !binds && isolation_.guards_network;
  if (ValueIn<sa_family_t>(address) != AF_UNIX) {
    if (is_checked) sockets_.RequireOwnAddress(address);
    return address;
  }
  std::string name = address.substr(std::min(kFamilyBytes, address.size()));
  std::string redirected = address;
  if (!name.empty() && name.front() != '\0') {
    name = AbsolutePath(call, AT_FDCWD, name.substr(0, name.find('\0')));
    if (isolation_.guards_files) {
      name = files_.Redirect({name, binds ? PathUse::kCreate : PathUse::kLook, !binds});
    } else {
      name = binds ? fs::weakly_canonical(name) : fs::canonical(name);
    }
    if (files_.WithoutScratch(name) != name) {
      redirected = address.substr(0, kFamilyBytes) + sockets_.ShortPathOf(name) + '\0';
      if (redirected.size() > sizeof(sockaddr_un)) FailCall(ENAMETOOLONG);
    }
  }
  if (binds) sockets_.Add(name);
  if (is_checked) sockets_.RequireOwnName(name);
  return redirected;
}

void CallGuard::HideScratchInResult(Tracee& call, std::uint64_t buffer) const {
  if (call.result() <= 0) return;
  const std::string folder = std::string(files_.WithoutScratch(call.ReadPath(buffer))) + '\0';
  call.Write(buffer, folder);
  call.SetResult(std::ssize(folder));
}

}  // namespace et
