#pragma once

#include <span>
#include <vector>

#include "et/isolation/scratch_files.h"
#include "et/isolation/tracee.h"

namespace et {

// One path of a system call. Each int is an index into the call's arguments.
struct PathArgument {
  static constexpr int kNone = -1;
  enum class Links : std::uint8_t { kFollowed, kKept };

  // The descriptor that the path is relative to, or the file if there is no path.
  int folder = kNone;
  int path = kNone;
  PathUse use = PathUse::kLook;
  Links links = Links::kFollowed;
  int flags = kNone;  // O_ flags for kRead, RENAME_ flags for kReplace, otherwise AT_ flags.
};

struct FileCall {
  std::int64_t number = 0;
  std::vector<PathArgument> paths;
};

// Every system call that takes a path, or that can change a file through a read-only descriptor.
std::span<const FileCall> FileCalls();

// How `call` uses the path in `argument`. The caller fills in PathRequest::path.
PathRequest RequestOf(const Tracee& call, const PathArgument& argument);

}  // namespace et
