#include "et/base/byte_source.h"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "et/base/files.h"
#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

class FileSource : public ByteSource {
 public:
  FileSource(gzFile file, std::uintmax_t size) : file_(file, gzclose), size_(size) {
    gzbuffer(file, 16U << 10U);  // Keep it small: many files are read only at their start.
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
  bool IsZipped() const override { return gzdirect(file_.get()) == 0; }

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
  std::error_code no_size;  // A pipe has no size. The size only scales the progress bar.
  const std::uintmax_t size = std::filesystem::file_size(path, no_size);
  // Files in /proc report a size of 0 but can block a reader, and a symlink may point to one.
  if (size == 0) return OpenText("");
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) {
    return UsageError("cannot read " + path.string() + ": " + SystemReason());
  }
  return std::unique_ptr<ByteSource>(std::make_unique<FileSource>(file, size));
}

std::unique_ptr<ByteSource> OpenText(std::string text) {
  return std::make_unique<TextSource>(std::move(text));
}

std::optional<std::string> FindExcess(const ByteSource& source, std::int64_t unzipped,
                                      const Limits& limits) {
  // A small file is harmless at any compression ratio.
  constexpr std::int64_t kAnyRatioUpTo = std::int64_t{16} << 20;
  if (unzipped > limits.file_bytes) {
    return LimitText("the unzipped file is larger", FormatBytes(limits.file_bytes), "file-size");
  }
  if (unzipped > kAnyRatioUpTo &&
      unzipped > SaturatingMultiply(source.StoredBytes(), limits.compression_ratio)) {
    return LimitText("the compression ratio is higher",
                     std::to_string(limits.compression_ratio) + " to 1", "compression-ratio");
  }
  return std::nullopt;
}

}  // namespace et
