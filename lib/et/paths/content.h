#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "et/base/result.h"

namespace et {

// What a file holds, told from its bytes and never from its name.
enum class Content : std::uint8_t {
  kExecutionTrace,
  kNotes,
  kKineto,
  kOtherJson,
  kEmpty,
  kUnreadable,
  kAppleDouble,
  kArchive,
  kGitLfsPointer,
  kUtf16,
  kChakraProtobuf,
  kUnknown,
};

// `start` is the first few KiB of a file, unzipped.
Content Identify(std::string_view start);
Content IdentifyFile(const std::filesystem::path& path);

// Completes "FILE is ...", with what to do about it where there is something.
std::string_view Describe(Content content);

// A settings file as people pass one on: unzipped, and without a byte-order mark. Fails with a
// usage error that says what the file is, if it is plainly no text of its own.
Result<std::string> ReadTextFile(const std::filesystem::path& path);

// Fails if `path` cannot be written, or if writing it would replace a file of a recorded job. A
// Chakra file may be replaced only by another.
Status CheckOutputPath(const std::filesystem::path& path, bool is_chakra = false);

}  // namespace et
