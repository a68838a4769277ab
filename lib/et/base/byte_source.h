#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "et/base/limits.h"
#include "et/base/result.h"

namespace et {

class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Fills `buffer` and returns the number of bytes read, which is less than its size only at the
  // end of the data. A truncated gzip stream just ends; a damaged one is an error.
  virtual Result<std::size_t> Read(std::span<char> buffer) = 0;

  // Whether the data ended in the middle of a gzip stream.
  virtual bool EndedEarly() const { return false; }

  virtual bool IsZipped() const { return false; }

  // The bytes consumed so far, counted before unzipping.
  virtual std::int64_t StoredBytes() const = 0;

  // The fraction of the source consumed so far, from 0 to 1.
  virtual double Progress() const = 0;
};

// Opens a file for reading. Gzip data is detected by content, not by file name, and is unzipped.
Result<std::unique_ptr<ByteSource>> OpenFile(const std::filesystem::path& path);

std::unique_ptr<ByteSource> OpenText(std::string text);

// Call this after reading `unzipped` bytes. If the file exceeds the limit on its size or
// compression ratio, returns a message that names the limit and the flag that raises it.
std::optional<std::string> FindExcess(const ByteSource& source, std::int64_t unzipped,
                                      const Limits& limits);

}  // namespace et
