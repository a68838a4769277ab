#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/descriptor.h"

namespace et {

// What a system call does with one of its paths. The code compares these, so their order matters.
enum class PathUse : std::uint8_t {
  kLook,       // stat, readlink, execve
  kEnter,      // chdir, statfs
  kRead,       // open for reading, which lists a folder
  kWrite,      // open for writing
  kOverwrite,  // open with O_TRUNC
  kChange,     // chmod, truncate, the source of a link
  kCreate,     // mkdir, open with O_EXCL
  kRemove,
  kMove,     // the source of a rename
  kReplace,  // the target of a rename
};

struct PathRequest {
  std::string path;  // Absolute.
  PathUse use = PathUse::kLook;
  bool follows_link = true;  // If the last component is a symbolic link.
  bool may_create = false;
  pid_t thread = 0;  // The thread that /proc/self refers to.
};

// The machine's files as an isolated job sees them. A file that the job changes is first copied to
// a scratch tree with the same layout, so the kernel itself runs each call and reports its errors.
//
// A folder in that tree starts out partial: it holds a link to the real folder, where names that
// the copy lacks are looked up. Before the folder is listed or a real file is removed from it, it
// is completed with a placeholder for each real file. All state is on disk, so several processes
// can share one tree.
class ScratchFiles {
 public:
  // Makes the empty tree in `scratch`, whose path must have no symbolic links.
  static void Prepare(const std::filesystem::path& scratch);

  // Each process needs its own object.
  explicit ScratchFiles(const std::filesystem::path& scratch);

  // The path to give the kernel in place of the requested one. For a use that changes something,
  // the result is in the scratch tree, is a character device, or is under /proc/PID. Throws
  // std::system_error with the error that the call should fail with.
  std::string Redirect(const PathRequest& request);

  // Turns a path that the kernel reported into the path that the job knows.
  std::string_view WithoutScratch(std::string_view path) const;

 private:
  struct Entry {
    std::string path;  // As the job names it, without links.
    std::string real;  // Where its unchanged contents are, if it has any.
    mode_t mode = 0;   // 0 if it does not exist.
    bool is_in_scratch = false;
  };
  using Trail = std::vector<Entry>;  // From the root to an entry.

  std::string CopyOf(const Entry& entry) const { return tree_ + entry.path; }
  std::string ContentsOf(const Entry& entry) const;
  Entry Find(const Entry& folder, std::string_view name) const;
  Trail Walk(const PathRequest& request) const;
  std::string PrepareChange(const PathRequest& request, Trail trail);

  void Mirror(Entry& entry);
  void CopyFile(const Entry& entry, bool keeps_contents);
  void Complete(Entry& folder);
  void PinPlaceholders(const std::string& path);

  std::string tree_;
  std::string draft_;
  Descriptor lock_;
};

}  // namespace et
