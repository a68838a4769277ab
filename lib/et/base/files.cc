#include "et/base/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <random>
#include <set>
#include <sstream>
#include <system_error>
#include <utility>

#include "et/base/byte_source.h"
#include "et/base/descriptor.h"
#include "et/base/signals.h"

namespace et {
namespace fs = std::filesystem;
namespace {

Error CannotWrite(const fs::path& path, const std::string& reason) {
  return MachineError("cannot write " + path.string() + ": " + reason);
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// Follows symlinks to the file that a write to `path` would replace, which need not exist yet.
// Empty if `path` is a terminal, pipe, device, or a descriptor such as /dev/stdout.
std::optional<fs::path> FileToReplace(fs::path path) {
  constexpr int kMostLinks = 40;  // Linux's limit. Past it, open() reports the symlink loop.
  std::error_code ignored;
  path = fs::absolute(path, ignored);
  for (int links = 0; fs::is_symlink(path, ignored); ++links) {
    const fs::path folder = fs::canonical(path.parent_path(), ignored);
    if (links == kMostLinks || IsWithin(folder, "/proc")) return std::nullopt;
    path = folder / fs::read_symlink(path, ignored);
  }
  return fs::is_other(path, ignored) ? std::nullopt : std::optional(path);
}

// Closes `file`. If an earlier step failed, errno keeps the reason for that failure.
bool Close(int file, bool succeeded) {
  const int reason = errno;
  if (close(file) != 0 && succeeded) return false;
  errno = reason;
  return succeeded;
}

// Where O_TMPFILE is supported, the file gets its name only once it is complete, so a kill leaves
// nothing behind.
bool WriteTemporaryFile(const fs::path& temporary, const fs::path& target, std::string_view text) {
  int file = open(temporary.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  const bool is_unnamed = file >= 0;
  if (!is_unnamed) file = open(temporary.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (file < 0) return false;
  if (struct stat old{}; stat(target.c_str(), &old) == 0) fchmod(file, old.st_mode & 0777U);
  const std::string handle = fmt::format("/proc/self/fd/{}", file);
  return Close(file, WriteAll(file, text) && fsync(file) == 0 &&
                         (!is_unnamed || linkat(AT_FDCWD, handle.c_str(), AT_FDCWD,
                                                temporary.c_str(), AT_SYMLINK_FOLLOW) == 0));
}

// Renames the folder before deleting it, as a dry run's script may still be writing there. On
// failure, makes the subfolders writable and retries: the script may have left them read-only.
void RemoveTree(const fs::path& folder) {
  std::error_code error;
  fs::path renamed = folder.string() + "-removed";
  fs::rename(folder, renamed, error);
  if (error) renamed = folder;
  fs::remove_all(renamed, error);
  if (!error) return;
  for (fs::recursive_directory_iterator entry(renamed, error); entry != fs::end(entry);
       entry.increment(error)) {
    if (fs::is_directory(entry->symlink_status(error))) chmod(entry->path().c_str(), S_IRWXU);
  }
  fs::remove_all(renamed, error);
}

struct LiveFolders {
  std::mutex lock;
  std::set<fs::path> paths;
};

// The set is never destroyed, because a signal's cleanup may use it while the process exits.
LiveFolders& Live() {
  static auto* const folders = new LiveFolders;
  return *folders;
}

}  // namespace

std::string SystemReason() { return std::generic_category().message(errno); }

Result<std::string> ReadStart(const fs::path& path, std::size_t limit, bool* ended_early) {
  auto source = OpenFile(path);
  if (!source.ok()) return source.error();
  std::string text;
  // Grow the buffer while reading, because `limit` may be far above the file's size.
  for (std::size_t size = 0; size == text.size() && size < limit;) {
    const std::size_t known = size;
    size = std::min(limit, std::max<std::size_t>(2 * known, 64U << 10U));
    text.resize(size);
    const Result<std::size_t> count = (*source)->Read(std::span(text).subspan(known));
    if (!count.ok()) return count.error();
    text.resize(known + *count);
  }
  if (ended_early != nullptr) *ended_early = (*source)->EndedEarly();
  return text;
}

Result<std::string> ReadFile(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return UsageError(path.string() + " is a folder");
  const std::ifstream in(path, std::ios::binary);
  if (!in) return UsageError("cannot read " + path.string() + ": " + SystemReason());
  std::ostringstream text;
  text << in.rdbuf();
  return std::move(text).str();
}

bool StaysInItsFolder(const fs::path& path) {
  std::error_code ignored;
  return !fs::is_symlink(path, ignored) ||
         IsWithin(fs::canonical(path, ignored),
                  fs::canonical(fs::absolute(path).parent_path(), ignored));
}

std::optional<fs::path> FindFileInside(const fs::path& folder, std::string_view name) {
  fs::path file = folder / fs::path(name).filename();
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored) || !StaysInItsFolder(file)) return std::nullopt;
  return file;
}

bool IsLockedForWriting(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct flock lock = {.l_type = F_RDLCK};
  return fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool WriteAll(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(file, text.data(), text.size());
    if (count < 0 && errno != EINTR) return false;
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

Status WriteAtomically(const fs::path& path, std::string_view text) {
  const std::optional<fs::path> target = FileToReplace(path);
  if (!target) {
    const int file = open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (file >= 0 && Close(file, WriteAll(file, text))) return Ok();
    return CannotWrite(path, SystemReason());
  }
  // The name is random, because writers on other machines or in containers may share a process id.
  std::random_device random;
  const fs::path temporary =
      target->parent_path() / fmt::format(".{:08x}{:08x}.tmp", random(), random());
  if (WriteTemporaryFile(temporary, *target, text) &&
      std::rename(temporary.c_str(), target->c_str()) == 0) {
    return Ok();
  }
  Error error = CannotWrite(path, SystemReason());
  unlink(temporary.c_str());
  return error;
}

Status CheckWritable(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return CannotWrite(path, "it is a folder");
  const std::optional<fs::path> target = FileToReplace(path);
  const fs::path needed = target ? target->parent_path() / "." : path;
  if (access(needed.c_str(), W_OK) != 0) return CannotWrite(path, SystemReason());
  return Ok();
}

Status MakeWritableFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  return error ? MachineError(fmt::format("cannot create {}: {}", folder.string(), error.message()))
               : CheckWritable(folder / "file");
}

Status GzipFile(const fs::path& file) {
  const Result<std::string> text = ReadFile(file);
  if (!text.ok()) return text.error();
  const std::string name = file.string() + ".gz";
  gzFile out = gzopen(name.c_str(), "wbe");
  const bool is_written =
      out != nullptr && gzfwrite(text->data(), 1, text->size(), out) == text->size();
  if (gzclose(out) != Z_OK || !is_written) return CannotWrite(name, SystemReason());
  fs::remove(file);
  return Ok();
}

Result<TemporaryFolder> TemporaryFolder::Create(const fs::path& parent, std::string_view prefix) {
  std::error_code error;
  std::string name =
      ((parent.empty() ? fs::temp_directory_path(error) : parent) / fmt::format("{}XXXXXX", prefix))
          .string();
  const std::scoped_lock held(Live().lock);
  if (error || mkdtemp(name.data()) == nullptr) {
    return MachineError(fmt::format("cannot create a temporary folder in {}: {}",
                                    parent.empty() ? "TMPDIR" : parent.string(),
                                    error ? error.message() : SystemReason()));
  }
  Live().paths.insert(name);
  return TemporaryFolder(name);
}

TemporaryFolder::TemporaryFolder(TemporaryFolder&& other) noexcept
    : path_(std::exchange(other.path_, {})) {}

TemporaryFolder::~TemporaryFolder() {
  if (path_.empty()) return;
  const std::scoped_lock held(Live().lock);
  RemoveTree(path_);
  Live().paths.erase(path_);
}

void TemporaryFolder::RemoveAllOnSignal() {
  BeforeDyingOf(std::array{SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM}, [](int /*signal*/) {
    Live().lock.lock();  // Never unlocked, so that no other folder is created.
    std::ranges::for_each(Live().paths, RemoveTree);
  });
}

}  // namespace et
