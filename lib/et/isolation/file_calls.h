#pragma once

#include <span>
#include <vector>

#include "et/isolation/scratch_files.h"
#include "et/isolation/tracee.h"

namespace et {

// One path of a system call. The numbers are positions among its arguments.
struct PathArgument {
  static constexpr int kNone = -1;
  enum class Links : std::uint8_t { kFollowed, kKept };

  int folder = kNone;  // The descriptor that the path is relative to, or that stands in its place.
  int path = kNone;
  PathUse use = PathUse::kLook;
  Links links = Links::kFollowed;
  int flags = kNone;  // Those of open for kRead, of rename for kReplace, and else AT_ flags.
};

struct FileCall {
  std::int64_t number = 0;
  std::vector<PathArgument> paths;
};

// Every system call that names a file, or that changes one which is only open for reading.
std::span<const FileCall> FileCalls();

// What `call` asks of that path; all but the path itself.
PathRequest RequestOf(const Tracee& call, const PathArgument& argument);

}  // namespace et
