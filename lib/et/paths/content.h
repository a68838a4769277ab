#ifndef ET_PATHS_CONTENT_H_
#define ET_PATHS_CONTENT_H_

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace et {

// What a file holds, judged from its bytes and never from its name.
enum class Content : std::uint8_t {
  kExecutionTrace,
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

}  // namespace et

#endif  // ET_PATHS_CONTENT_H_
