#include "et/base/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include "et/base/byte_source.h"

namespace et {
namespace fs = std::filesystem;
namespace {

Error CannotWrite(const fs::path& path, const std::string& reason) {
  return MachineError("cannot write " + path.string() + ": " + reason);
}

// A terminal, pipe or device cannot be replaced, and a link must be followed, not replaced.
bool WritesInPlace(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || fs::is_symlink(path, ignored);
}

bool Write(const fs::path& path, std::string_view text) {
  std::ofstream out(path, std::ios::binary);
  out << text;
  out.close();
  return !out.fail();
}

}  // namespace

std::string SystemReason() { return std::generic_category().message(errno); }

Result<std::string> ReadStart(const fs::path& path, std::size_t limit) {
  auto source = OpenFile(path);
  if (!source.ok()) return source.error();
  std::string text(limit, '\0');
  const Result<std::size_t> count = (*source)->Read(text);
  if (!count.ok()) return count.error();
  text.resize(*count);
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

Status WriteAtomically(const fs::path& path, std::string_view text) {
  if (WritesInPlace(path)) {
    if (!Write(path, text)) return CannotWrite(path, SystemReason());
    return Ok();
  }
  const fs::path draft = path.string() + "." + std::to_string(getpid()) + ".tmp";
  if (Write(draft, text) && std::rename(draft.c_str(), path.c_str()) == 0) return Ok();
  Error error = CannotWrite(path, SystemReason());
  unlink(draft.c_str());
  return error;
}

Status CheckWritable(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return CannotWrite(path, "it is a folder");
  const fs::path needed =
      WritesInPlace(path) ? path : fs::absolute(path, ignored).parent_path() / ".";
  if (access(needed.c_str(), W_OK) != 0) return CannotWrite(path, SystemReason());
  return Ok();
}

Result<TemporaryFolder> TemporaryFolder::Create(const fs::path& parent) {
  std::error_code error;
  std::string name =
      ((parent.empty() ? fs::temp_directory_path(error) : parent) / "et_replay-XXXXXX").string();
  if (error || mkdtemp(name.data()) == nullptr) {
    return MachineError("cannot create a temporary folder: " +
                        (error ? error.message() : SystemReason()));
  }
  return TemporaryFolder(name);
}

TemporaryFolder::TemporaryFolder(TemporaryFolder&& other) noexcept
    : path_(std::exchange(other.path_, {})) {}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

}  // namespace et
