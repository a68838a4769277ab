#ifndef ET_BASE_FILES_H_
#define ET_BASE_FILES_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "et/base/result.h"

namespace et {

// The text of errno.
std::string SystemReason();

// Up to `limit` bytes from the start of a file, unzipped if it is gzip.
Result<std::string> ReadStart(const std::filesystem::path& path, std::size_t limit);

// The bytes of a file as they are.
Result<std::string> ReadFile(const std::filesystem::path& path);

// Replaces `path` in one step: after a kill or a full disk it holds the old text or the new.
Status WriteAtomically(const std::filesystem::path& path, std::string_view text);

// Fails if WriteAtomically would, for want of a folder or of permission.
Status CheckWritable(const std::filesystem::path& path);

// A new private folder, removed with its contents when this object goes.
class TemporaryFolder {
 public:
  // In `parent`, else in the system's temporary folder.
  static Result<TemporaryFolder> Create(const std::filesystem::path& parent = {});

  TemporaryFolder(TemporaryFolder&& other) noexcept;
  TemporaryFolder& operator=(TemporaryFolder&&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace et

#endif  // ET_BASE_FILES_H_
