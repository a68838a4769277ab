#include "et/paths/content.h"

#include "et/base/files.h"
#include "et/base/text.h"

namespace et {
namespace {

using namespace std::string_view_literals;

bool HasAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return Contains(text, part); });
}

bool HasKey(std::string_view text, std::string_view quoted_key, char value_start) {
  for (auto at = text.find(quoted_key); at != std::string_view::npos;
       at = text.find(quoted_key, at + 1)) {
    const auto value = text.find_first_not_of(" \t\r\n:", at + quoted_key.size());
    if (value != std::string_view::npos && text[value] == value_start) return true;
  }
  return false;
}

Content IdentifyJsonObject(std::string_view start) {
  // Tools reorder keys, so the start may show the header or only the first nodes.
  const bool has_nodes = HasKey(start, "\"nodes\"", '[');
  const bool has_schema = HasKey(start, "\"schema\"", '"');
  const bool has_trace_keys =
      HasAny(start, {"\"ctrl_deps\"", "\"rf_id\"", "\"op_schema\"", "\"start_ts\"", "-chakra."});
  if ((has_nodes && (has_schema || has_trace_keys)) || (has_schema && has_trace_keys)) {
    return Content::kExecutionTrace;
  }
  if (HasAny(start, {"\"traceEvents\"", "\"schemaVersion\"", "\"deviceProperties\""})) {
    return Content::kKineto;
  }
  return Content::kOtherJson;
}

bool IsUnclosed(std::string_view text) { return text[text.find_last_not_of(" \t\r\n")] != '}'; }

}  // namespace

Content Identify(std::string_view start) {
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  const auto first = start.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return Content::kEmpty;
  if (start.starts_with("\x00\x05\x16\x07"sv)) return Content::kAppleDouble;
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ||
      start.starts_with("{\x00"sv) || start.starts_with("\x00{"sv)) {
    return Content::kUtf16;
  }
  constexpr std::size_t kTarMagicOffset = 257;
  if (start.starts_with("PK\x03\x04") ||
      start.substr(std::min(start.size(), kTarMagicOffset)).starts_with("ustar")) {
    return Content::kArchive;
  }
  if (start.starts_with("version https://git-lfs")) return Content::kGitLfsPointer;
  if (start[first] == '{') {
    const Content content = IdentifyJsonObject(start);
    // A trace cut off within its first line shows little more than its opening brace.
    constexpr std::size_t kHeaderBytes = 128;
    const bool is_stub = start.size() < kHeaderBytes && IsUnclosed(start);
    return content == Content::kOtherJson && is_stub ? Content::kExecutionTrace : content;
  }
  if (start[first] == '[') return Content::kOtherJson;
  const std::string_view head = start.substr(0, 64);
  if (Contains(head, "-chakra.") || Contains(head,
                                             "\x05"
                                             "0.0.4")) {
    return Content::kChakraProtobuf;
  }
  return Content::kUnknown;
}

Content IdentifyFile(const std::filesystem::path& path) {
  const Result<std::string> start = ReadStart(path, std::size_t{16} << 10U);
  return start.ok() ? Identify(*start) : Content::kUnreadable;
}

std::string_view Describe(Content content) {
  switch (content) {
    case Content::kExecutionTrace:
      return "an execution trace";
    case Content::kKineto:
      return "a Kineto (profiler) trace, not an execution trace; record one with "
             "torch.profiler.ExecutionTraceObserver";
    case Content::kOtherJson:
      return "JSON, but not an execution trace";
    case Content::kEmpty:
      return "empty";
    case Content::kUnreadable:
      return "unreadable";
    case Content::kAppleDouble:
      return "macOS metadata (AppleDouble), not an execution trace";
    case Content::kArchive:
      return "an archive; unpack it first";
    case Content::kGitLfsPointer:
      return "a Git LFS pointer; fetch the trace with git lfs pull";
    case Content::kUtf16:
      return "UTF-16 text; save it as UTF-8";
    case Content::kChakraProtobuf:
      return "a Chakra protobuf file; use the JSON trace that it was converted from";
    case Content::kUnknown:
      break;
  }
  return "not an execution trace";
}

}  // namespace et
