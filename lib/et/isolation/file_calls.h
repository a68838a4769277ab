#pragma once

#include <span>
#include <vector>

#include "et/isolation/scratch_files.h"
#include "et/isolation/tracee.h"

namespace et {

// Where a system call takes a path, and how it uses it. Each int is an argument index, or kNone.
struct PathArgument {
  static constexpr int kNone = -1;
  enum class Links : std::uint8_t { kFollowed, kKept };

  // The descriptor that the path is relative to. With no path, the descriptor of the file itself.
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

// Reads from `call`'s flags how it uses the path `argument`. The caller fills in PathRequest::path.
PathRequest RequestOf(const Tracee& call, const PathArgument& argument);

}  // namespace et
