#include "et/isolation/file_calls.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <cstdio>

namespace et {
namespace {

void ApplyOpenFlags(std::uint64_t flags, PathRequest& request) {
  const auto has = [&](std::uint64_t bits) { return (flags & bits) == bits; };
  request.follows_link = !has(O_NOFOLLOW);
  if (has(O_PATH)) {
    request.use = PathUse::kEnter;
  } else if (has(O_TMPFILE)) {
    request.use = PathUse::kChange;
  } else if (has(O_CREAT | O_EXCL)) {
    request.use = PathUse::kCreate;
    request.follows_link = false;
  } else if ((flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != 0) {
    request.use = has(O_TRUNC) ? PathUse::kOverwrite : PathUse::kWrite;
    request.may_create = has(O_CREAT);
  }
}

}  // namespace

std::span<const FileCall> FileCalls() {
  using enum PathUse;
  using enum PathArgument::Links;
  constexpr int kNone = PathArgument::kNone;
  // Old kernel headers lack these system call numbers, which are the same on every architecture.
  constexpr int kFaccessat2 = 439;
  constexpr int kFchmodat2 = 452;
  static const std::vector<FileCall> kCalls = {
      {SYS_openat, {{0, 1, kRead, kFollowed, 2}}},
      {SYS_newfstatat, {{0, 1, kLook, kFollowed, 3}}},
      {SYS_statx, {{0, 1, kLook, kFollowed, 2}}},
      {SYS_faccessat, {{0, 1, kLook}}},
      {kFaccessat2, {{0, 1, kLook, kFollowed, 3}}},
      {SYS_readlinkat, {{0, 1, kLook, kKept}}},
      {SYS_getxattr, {{kNone, 0, kLook}}},
      {SYS_lgetxattr, {{kNone, 0, kLook, kKept}}},
      {SYS_listxattr, {{kNone, 0, kLook}}},
      {SYS_llistxattr, {{kNone, 0, kLook, kKept}}},
      {SYS_inotify_add_watch, {{kNone, 1, kLook}}},
      {SYS_execve, {{kNone, 0, kLook}}},
      {SYS_execveat, {{0, 1, kLook, kFollowed, 4}}},
      {SYS_chdir, {{kNone, 0, kEnter}}},
      {SYS_statfs, {{kNone, 0, kEnter}}},
      {SYS_truncate, {{kNone, 0, kChange}}},
      {SYS_fchmodat, {{0, 1, kChange}}},
      {kFchmodat2, {{0, 1, kChange, kFollowed, 3}}},
      {SYS_fchownat, {{0, 1, kChange, kFollowed, 4}}},
      {SYS_utimensat, {{0, 1, kChange, kFollowed, 3}}},
      {SYS_setxattr, {{kNone, 0, kChange}}},
      {SYS_lsetxattr, {{kNone, 0, kChange, kKept}}},
      {SYS_removexattr, {{kNone, 0, kChange}}},
      {SYS_lremovexattr, {{kNone, 0, kChange, kKept}}},
      {SYS_fchmod, {{0, kNone, kChange}}},
      {SYS_fchown, {{0, kNone, kChange}}},
      {SYS_fsetxattr, {{0, kNone, kChange}}},
      {SYS_fremovexattr, {{0, kNone, kChange}}},
      {SYS_mkdirat, {{0, 1, kCreate, kKept}}},
      {SYS_mknodat, {{0, 1, kCreate, kKept}}},
      {SYS_symlinkat, {{1, 2, kCreate, kKept}}},
      {SYS_linkat, {{0, 1, kChange, kKept, 4}, {2, 3, kCreate, kKept}}},
      {SYS_unlinkat, {{0, 1, kRemove, kKept}}},
      {SYS_renameat, {{0, 1, kMove, kKept}, {2, 3, kReplace, kKept}}},
      {SYS_renameat2, {{0, 1, kMove, kKept}, {2, 3, kReplace, kKept, 4}}},
#ifdef __x86_64__
      {SYS_open, {{kNone, 0, kRead, kFollowed, 1}}},
      {SYS_creat, {{kNone, 0, kOverwrite}}},
      {SYS_stat, {{kNone, 0, kLook}}},
      {SYS_lstat, {{kNone, 0, kLook, kKept}}},
      {SYS_access, {{kNone, 0, kLook}}},
      {SYS_readlink, {{kNone, 0, kLook, kKept}}},
      {SYS_chmod, {{kNone, 0, kChange}}},
      {SYS_chown, {{kNone, 0, kChange}}},
      {SYS_lchown, {{kNone, 0, kChange, kKept}}},
      {SYS_utime, {{kNone, 0, kChange}}},
      {SYS_utimes, {{kNone, 0, kChange}}},
      {SYS_futimesat, {{0, 1, kChange}}},
      {SYS_mkdir, {{kNone, 0, kCreate, kKept}}},
      {SYS_mknod, {{kNone, 0, kCreate, kKept}}},
      {SYS_symlink, {{kNone, 1, kCreate, kKept}}},
      {SYS_link, {{kNone, 0, kChange, kKept}, {kNone, 1, kCreate, kKept}}},
      {SYS_unlink, {{kNone, 0, kRemove, kKept}}},
      {SYS_rmdir, {{kNone, 0, kRemove, kKept}}},
      {SYS_rename, {{kNone, 0, kMove, kKept}, {kNone, 1, kReplace, kKept}}},
#endif
  };
  return kCalls;
}

PathRequest RequestOf(const Tracee& call, const PathArgument& argument) {
  PathRequest request{.use = argument.use,
                      .follows_link = argument.links == PathArgument::Links::kFollowed,
                      .may_create = argument.use == PathUse::kOverwrite,
                      .thread = call.thread()};
  if (argument.flags == PathArgument::kNone) return request;
  const std::uint64_t flags = call.argument(argument.flags);
  if (argument.use == PathUse::kRead) {
    ApplyOpenFlags(flags, request);
  } else if (argument.use == PathUse::kReplace) {
    if ((flags & RENAME_EXCHANGE) != 0) request.use = PathUse::kMove;
  } else if ((flags & (request.follows_link ? AT_SYMLINK_NOFOLLOW : AT_SYMLINK_FOLLOW)) != 0) {
    request.follows_link = !request.follows_link;
  }
  return request;
}

}  // namespace et
