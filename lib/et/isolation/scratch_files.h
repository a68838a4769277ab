#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/descriptor.h"

namespace et {

// What a system call does with one of its paths. The order matters: code tests ranges of values.
enum class PathUse : std::uint8_t {
  kLook,       // stat, readlink, execve
  kEnter,      // chdir, statfs
  kRead,       // open for reading; a folder opened this way can be listed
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
  bool follows_link = true;  // Whether a symlink in the last component is followed.
  bool may_create = false;
  pid_t thread = 0;  // The thread that /proc/self refers to.
};

// The machine's files as an isolated job sees them. A file that the job changes is first copied to
// a scratch tree with the same layout, so the kernel itself runs each call and reports its errors.
//
// A folder in the scratch tree starts out "partial": it holds a symlink to the real folder, and
// names missing from the copy are looked up there. Before the job lists the folder or removes a
// real file from it, the folder is "completed": it gets a small placeholder file for each real
// file. All state is on disk, so several processes can share one tree.
class ScratchFiles {
 public:
  // Makes the empty tree in `scratch`, whose path must have no symbolic links.
  static void Prepare(const std::filesystem::path& scratch);

  // Each process needs its own object.
  explicit ScratchFiles(const std::filesystem::path& scratch);

  // Returns the path to give the kernel in place of `request.path`. If the call changes the file,
  // the result is in the scratch tree, is a character device, or is under /proc/PID. To refuse the
  // call, throws std::system_error with the errno to return.
  std::string Redirect(const PathRequest& request);

  // Strips any scratch tree prefix from a path that the kernel reported, to give the job's view.
  std::string_view WithoutScratch(std::string_view path) const;

 private:
  struct Entry {
    std::string path;  // The path as the job sees it, with symlinks resolved.
    std::string real;  // The real file or folder that supplies the contents; empty if none.
    mode_t mode = 0;   // 0 if the file does not exist.
    bool is_in_scratch = false;
  };
  using Trail = std::vector<Entry>;  // The entries along a path, starting at the root.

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
