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

  // Fills `buffer` and returns the count, which falls short only at the end of the data. A gzip
  // stream that stops early just ends; one that is damaged is an error.
  virtual Result<std::size_t> Read(std::span<char> buffer) = 0;

  // Whether the data ended in the middle of a gzip stream.
  virtual bool EndedEarly() const { return false; }

  virtual bool IsZipped() const { return false; }

  // The bytes consumed so far, as they are stored: fewer than were read if they are zipped.
  virtual std::int64_t StoredBytes() const = 0;

  // The share of the source consumed so far, from 0 to 1.
  virtual double Progress() const = 0;
};

// The file's bytes, unzipped if its content is gzip, whatever its name.
Result<std::unique_ptr<ByteSource>> OpenFile(const std::filesystem::path& path);

std::unique_ptr<ByteSource> OpenText(std::string text);

// Says which limit a file has passed, and the flag that raises it, once `unzipped` bytes of it
// have been read.
std::optional<std::string> FindExcess(const ByteSource& source, std::int64_t unzipped,
                                      const Limits& limits);

}  // namespace et
