#include "et/isolation/scratch_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <memory>
#include <optional>
#include <utility>

#include "et/base/files.h"
#include "et/isolation/system_errors.h"

namespace et {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kPartialLink = "/.et_replay-partial";
// A placeholder stands for an unchanged real file, and is marked by the sticky bit, which files do
// not otherwise use. It is empty until it is moved, and then holds the real file's path.
constexpr mode_t kPlaceholderMode = S_IFREG | S_ISVTX | S_IRUSR | S_IWUSR;

std::string Join(std::string_view folder, std::string_view name) {
  return std::string(folder).append(folder == "/" ? "" : "/").append(name);
}

bool IsProcessFile(std::string_view path) {
  constexpr std::string_view kProc = "/proc/";
  return path.starts_with(kProc) && std::isdigit(path[kProc.size()]) != 0;
}

std::optional<struct stat> LinkStatus(const std::string& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) == 0) return status;
  Require(errno == ENOENT);
  return std::nullopt;
}

std::string TargetOf(const std::string& link) {
  std::error_code ignored;
  return fs::read_symlink(link, ignored).string();
}

// Whether `link` is a link in /proc to a pipe, a socket or a deleted file. Only the kernel can
// follow those.
bool LeadsToUnnamedFile(const std::string& link, std::string_view target) {
  struct stat status = {};
  return IsProcessFile(link) &&
         (!target.starts_with('/') || (stat(link.c_str(), &status) == 0 && status.st_nlink == 0));
}

void SetTimes(const std::string& path, const struct stat& source) {
  const std::array times = {source.st_atim, source.st_mtim};
  Require(utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0);
}

void WritePlaceholder(const std::string& file, std::string_view real) {
  const Descriptor out(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, kPlaceholderMode));
  Require(out.is_open() && write(out.get(), real.data(), real.size()) == std::ssize(real));
}

struct Unlock {
  void operator()(const Descriptor* lock) const { flock(lock->get(), LOCK_UN); }
};

}  // namespace

void ScratchFiles::Prepare(const fs::path& scratch) {
  fs::create_directory(scratch / "files");
  fs::create_symlink("/", (scratch / "files").concat(kPartialLink));
}

ScratchFiles::ScratchFiles(const fs::path& scratch)
    : tree_(scratch / "files"),
      draft_(scratch / "draft"),
      lock_(open((scratch / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
  Require(lock_.is_open());
}

std::string_view ScratchFiles::WithoutScratch(std::string_view path) const {
  if (!IsUnder(path, tree_)) return path;
  return path == tree_ ? "/" : path.substr(tree_.size());
}

std::string ScratchFiles::ContentsOf(const Entry& entry) const {
  return entry.real.empty() || (entry.is_in_scratch && S_ISDIR(entry.mode)) ? CopyOf(entry)
                                                                            : entry.real;
}

// Looks up `name` in the scratch tree, then in the real folder. `folder.real` was read earlier, so
// the name is found even if another process has run Complete on the folder since.
ScratchFiles::Entry ScratchFiles::Find(const Entry& folder, std::string_view name) const {
  Entry entry{.path = Join(folder.path, name)};
  const bool is_proc_or_sys = entry.path == "/proc" || entry.path == "/sys";
  const std::string copy = CopyOf(entry);
  const auto copied = folder.is_in_scratch && !is_proc_or_sys ? LinkStatus(copy) : std::nullopt;
  entry.is_in_scratch = copied.has_value();
  if (copied && copied->st_mode != kPlaceholderMode) {
    entry.mode = copied->st_mode;
    if (S_ISDIR(entry.mode)) entry.real = TargetOf(copy + std::string(kPartialLink));
    return entry;
  }
  if (copied && copied->st_size > 0) {
    std::getline(std::ifstream(copy), entry.real, '\0');
  } else if (!folder.real.empty()) {
    entry.real = Join(folder.real, name);
  } else if (copied || is_proc_or_sys) {
    entry.real = entry.path;
  }
  if (const auto real = entry.real.empty() ? std::nullopt : LinkStatus(entry.real)) {
    entry.mode = real->st_mode;
  }
  return entry;
}

// Resolves a path component by component, as the kernel does. Only the last one may be missing.
ScratchFiles::Trail ScratchFiles::Walk(const PathRequest& request) const {
  constexpr int kMostLinks = 40;
  Trail trail = {{"/", TargetOf(tree_ + std::string(kPartialLink)), S_IFDIR, true}};
  std::string rest(WithoutScratch(request.path));
  int links = 0;
  for (std::size_t at = 0; (at = rest.find_first_not_of('/', at)) != std::string::npos;) {
    if (!S_ISDIR(trail.back().mode)) FailCall(trail.back().mode == 0 ? ENOENT : ENOTDIR);
    const std::string name = rest.substr(at, rest.find('/', at) - at);
    at += name.size();
    if (name == ".." && trail.size() > 1) trail.pop_back();
    if (name == "." || name == "..") continue;
    Entry entry = Find(trail.back(), name);
    if (!S_ISLNK(entry.mode) || (at == rest.size() && !request.follows_link)) {
      trail.push_back(std::move(entry));
      continue;
    }
    const bool is_self = entry.path == "/proc/self" || entry.path == "/proc/thread-self";
    const std::string target =
        is_self ? std::to_string(request.thread) : TargetOf(ContentsOf(entry));
    if (LeadsToUnnamedFile(entry.path, target)) {
      trail.push_back(std::move(entry));
      continue;
    }
    if (++links > kMostLinks) FailCall(ELOOP);
    if (target.starts_with('/')) trail.resize(1);
    rest = std::string(WithoutScratch(target)) + rest.substr(at);
    at = 0;
  }
  return trail;
}

std::string ScratchFiles::Redirect(const PathRequest& request) {
  const std::string slash = request.path.ends_with('/') ? "/" : "";
  if (request.use <= PathUse::kRead) {
    const Entry entry = Walk(request).back();
    if (entry.mode == 0) FailCall(ENOENT);
    if (!S_ISDIR(entry.mode) || request.use == PathUse::kLook) return ContentsOf(entry) + slash;
    // The tracer resolves relative paths from the kernel's name for an open folder. So open the
    // real folder only if its path is the one that the job sees.
    const bool may_be_real = request.use == PathUse::kEnter || !entry.is_in_scratch;
    if (may_be_real && entry.real == entry.path) return entry.real;
  }
  Require(flock(lock_.get(), LOCK_EX) == 0);
  const std::unique_ptr<const Descriptor, Unlock> held(&lock_);
  return PrepareChange(request, Walk(request)) + slash;
}

std::string ScratchFiles::PrepareChange(const PathRequest& request, Trail trail) {
  using enum PathUse;
  const PathUse use = request.use;
  Entry& entry = trail.back();
  const bool opens = use == kWrite || use == kOverwrite;
  const bool unlinks = use >= kRemove;
  if (entry.mode == 0 && use != kCreate && use != kReplace && !request.may_create) FailCall(ENOENT);
  if (entry.mode != 0 && use == kCreate) FailCall(EEXIST);
  if (opens && S_ISDIR(entry.mode)) FailCall(EISDIR);
  if (IsProcessFile(entry.path) || (opens && S_ISCHR(entry.mode))) return ContentsOf(entry);
  if (IsUnder(entry.path, "/proc") || IsUnder(entry.path, "/sys")) FailCall(EACCES);
  const fs::path name = fs::path(request.path).filename();
  if (unlinks && (trail.size() == 1 || name == "." || name == "..")) FailCall(EINVAL);

  std::for_each(trail.begin(), trail.end() - 1, [&](Entry& folder) { Mirror(folder); });
  if (entry.mode == 0) return CopyOf(entry);
  if (unlinks || S_ISDIR(entry.mode) || S_ISLNK(entry.mode)) {
    Mirror(entry);
  } else if (!entry.real.empty()) {
    if (!S_ISREG(entry.mode)) FailCall(EACCES);  // A block device, or a pipe to another program.
    CopyFile(entry, /*keeps_contents=*/use != kOverwrite);
  }
  if (use == kRead || use == kRemove || use == kReplace) Complete(entry);
  if (use == kRemove || use == kMove) {
    Entry& folder = trail[trail.size() - 2];
    const std::string own_name = fs::path(entry.path).filename();
    if (!folder.real.empty() && LinkStatus(Join(folder.real, own_name))) Complete(folder);
  }
  if (use == kMove) PinPlaceholders(entry.path);
  return CopyOf(entry);
}

// Adds `entry` to the scratch tree without contents, as a symlink, placeholder or partial folder.
void ScratchFiles::Mirror(Entry& entry) {
  if (std::exchange(entry.is_in_scratch, true)) return;
  if (S_ISLNK(entry.mode)) return fs::copy_symlink(entry.real, CopyOf(entry));
  if (!S_ISDIR(entry.mode)) {
    return WritePlaceholder(CopyOf(entry), entry.real == entry.path ? "" : entry.real);
  }
  struct stat real = {};
  Require(lstat(entry.real.c_str(), &real) == 0);
  fs::remove_all(draft_);
  Require(mkdir(draft_.c_str(), real.st_mode | S_IRWXU) == 0);
  fs::create_symlink(entry.real, draft_ + std::string(kPartialLink));
  SetTimes(draft_, real);
  fs::rename(draft_, CopyOf(entry));
}

void ScratchFiles::CopyFile(const Entry& entry, bool keeps_contents) {
  struct stat real = {};
  Require(lstat(entry.real.c_str(), &real) == 0);
  fs::remove_all(draft_);
  if (keeps_contents) {
    // Leave half of the free space to other programs.
    if (std::cmp_greater(real.st_size, fs::space(tree_).available / 2)) FailCall(ENOSPC);
    fs::copy_file(entry.real, draft_);
  } else {
    WritePlaceholder(draft_, "");
  }
  Require(chmod(draft_.c_str(), real.st_mode & ACCESSPERMS) == 0);
  SetTimes(draft_, real);
  fs::rename(draft_, CopyOf(entry));
}

void ScratchFiles::Complete(Entry& folder) {
  if (!S_ISDIR(folder.mode) || folder.real.empty()) return;
  const std::string copy = CopyOf(folder);
  struct stat before = {};
  Require(lstat(copy.c_str(), &before) == 0);
  for (const fs::path& real : fs::directory_iterator(folder.real)) {
    Entry entry = Find(folder, real.filename().string());
    if (entry.mode != 0 && !LinkStatus(CopyOf(entry))) Mirror(entry);
  }
  fs::remove(copy + std::string(kPartialLink));
  folder.real.clear();
  SetTimes(copy, before);
}

// Before `path` is moved, writes the real file's path into each placeholder at or under it.
void ScratchFiles::PinPlaceholders(const std::string& path) {
  const std::string copy = tree_ + path;
  const auto status = LinkStatus(copy);
  if (status && status->st_mode == kPlaceholderMode && status->st_size == 0) {
    WritePlaceholder(copy, path);
  } else if (status && S_ISDIR(status->st_mode)) {
    for (const fs::path& inner : fs::directory_iterator(copy)) {
      PinPlaceholders(Join(path, inner.filename().string()));
    }
  }
}

}  // namespace et
