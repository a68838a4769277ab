#include "et/base/byte_source.h"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "et/base/files.h"

namespace et {
namespace {

class FileSource : public ByteSource {
 public:
  FileSource(gzFile file, std::uintmax_t size) : file_(file, gzclose), size_(size) {
    gzbuffer(file, 128U << 10U);
  }

  Result<std::size_t> Read(std::span<char> buffer) override {
    const std::size_t count = gzfread(buffer.data(), 1, buffer.size(), file_.get());
    int code = Z_OK;
    const char* const reason = gzerror(file_.get(), &code);
    if (code != Z_OK && code != Z_BUF_ERROR) return TraceError(reason);
    ended_early_ = ended_early_ || code == Z_BUF_ERROR;
    return count;
  }

  bool EndedEarly() const override { return ended_early_; }

  std::int64_t StoredBytes() const override { return gzoffset(file_.get()); }

  double Progress() const override {
    return static_cast<double>(StoredBytes()) /
           static_cast<double>(std::max<std::uintmax_t>(size_, 1));
  }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::uintmax_t size_;
  bool ended_early_ = false;
};

class TextSource : public ByteSource {
 public:
  explicit TextSource(std::string text) : text_(std::move(text)) {}

  Result<std::size_t> Read(std::span<char> buffer) override {
    const std::size_t count = text_.copy(buffer.data(), buffer.size(), position_);
    position_ += count;
    return count;
  }

  std::int64_t StoredBytes() const override { return static_cast<std::int64_t>(position_); }

  double Progress() const override {
    return static_cast<double>(position_) /
           static_cast<double>(std::max<std::size_t>(text_.size(), 1));
  }

 private:
  std::string text_;
  std::size_t position_ = 0;
};

}  // namespace

Result<std::unique_ptr<ByteSource>> OpenFile(const std::filesystem::path& path) {
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) {
    return UsageError("cannot read " + path.string() + ": " + SystemReason());
  }
  std::error_code ignored;  // The size only scales the progress bar.
  return std::unique_ptr<ByteSource>(
      std::make_unique<FileSource>(file, std::filesystem::file_size(path, ignored)));
}

std::unique_ptr<ByteSource> OpenText(std::string text) {
  return std::make_unique<TextSource>(std::move(text));
}

}  // namespace et
