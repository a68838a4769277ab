#include "et/trace/node_patterns.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "et/base/text.h"

namespace et {
namespace {

std::string_view NameOfNode(std::string_view node) {
  constexpr std::size_t kSearchBytes = 256;
  constexpr std::string_view kKey = R"(name":)";
  node = node.substr(0, kSearchBytes);
  const std::size_t key = node.find(kKey);
  if (key == std::string_view::npos) return {};
  node.remove_prefix(key + kKey.size());
  return node.substr(0, node.find(','));
}

std::size_t CommonLength(const char* a, const char* b, std::size_t limit) {
  std::size_t length = 0;
  for (; std::endian::native == std::endian::little && limit - length >= 8; length += 8) {
    std::uint64_t first = 0;
    std::uint64_t second = 0;
    std::memcpy(&first, a + length, sizeof(first));
    std::memcpy(&second, b + length, sizeof(second));
    if (first != second) return length + (std::countr_zero(first ^ second) / 8);
  }
  while (length < limit && a[length] == b[length]) ++length;
  return length;
}

// Parses a short run of digits or a string without escapes. Returns its end, or null for any other
// value.
const char* ParsePlainScalar(const char* start, JsonToken& token) {
  constexpr std::ptrdiff_t kDigitsThatFit = 18;
  const char* at = start;
  if (*at == '"') {
    ++at;
    while (*at != '"' && *at != '\\' && static_cast<unsigned char>(*at) >= ' ') ++at;
    token = {.kind = JsonToken::Kind::kString, .text = {start + 1, at}};
    return *at == '"' ? at + 1 : nullptr;
  }
  std::uint64_t value = 0;
  for (; *at >= '0' && *at <= '9'; ++at) value = (value * 10) + (*at - '0');
  token = {.kind = JsonToken::Kind::kInt, .integer = static_cast<std::int64_t>(value)};
  return at > start && at - start <= kDigitsThatFit ? at : nullptr;
}

}  // namespace

NodePatterns::Match NodePatterns::Parse(std::string_view text) {
  const auto named = by_name_.find(NameOfNode(text));
  if (named == by_name_.end()) return {};
  std::vector<Pattern*>& patterns = named->second;
  for (auto pattern = patterns.begin(); pattern != patterns.end(); ++pattern) {
    if (const std::size_t length = Fit(**pattern, text); length > 0) {
      std::rotate(patterns.begin(), pattern, pattern + 1);
      return {patterns.front()->tokens.data(), length};
    }
  }
  return {};
}

std::size_t NodePatterns::Fit(Pattern& pattern, std::string_view text) {
  // Undo the changes that the previous call made to its pattern's tokens.
  for (const auto& [place, token] : replaced_) *place = token;
  replaced_.clear();
  std::size_t in_pattern = 0;
  std::size_t in_text = 0;
  for (auto scalar = pattern.scalars.begin();; ++scalar) {
    const std::size_t common =
        CommonLength(&pattern.text[in_pattern], text.data() + in_text,
                     std::min(pattern.text.size() - in_pattern, text.size() - in_text));
    in_pattern += common;
    in_text += common;
    if (in_pattern == pattern.text.size()) return in_text;
    // Find the pattern's scalar that contains the mismatch. The position just past a scalar counts
    // too, because a number with extra digits first differs there.
    scalar = std::max(scalar, pattern.scalars.begin() + pattern.first_scalar[in_pattern / 8]);
    while (scalar != pattern.scalars.end() && scalar->end < in_pattern) ++scalar;
    if (scalar == pattern.scalars.end() || scalar->begin > in_pattern) return 0;
    JsonToken& token = pattern.tokens[scalar->token];
    const bool was_string = token.is(JsonToken::Kind::kString);
    replaced_.emplace_back(&token, token);
    const char* const end =
        ParsePlainScalar(text.data() + in_text - (in_pattern - scalar->begin), token);
    // A string may be an object's key, so it must stay a string.
    if (end == nullptr || (was_string && !token.is(JsonToken::Kind::kString))) return 0;
    in_pattern = scalar->end;
    in_text = end - text.data();
  }
}

void NodePatterns::Learn(std::string_view node) {
  constexpr std::size_t kLongestNode = 16U << 10U;
  constexpr std::size_t kMostBytes = 512U << 10U;
  constexpr std::size_t kMostPerName = 12;
  if (node.size() > kLongestNode || bytes_ > kMostBytes || !node.starts_with('{') ||
      Contains(node, "\\")) {
    return;
  }
  const auto named = by_name_.find(NameOfNode(node));
  if (named != by_name_.end() && named->second.size() == kMostPerName) return;
  Pattern& pattern = patterns_.emplace_back(std::string(node));
  bytes_ += node.size();
  if (tape_.Parse(pattern.text) != JsonTape::Outcome::kParsed) return;
  pattern.tokens.assign(&tape_.root(), tape_.root().next());
  std::size_t end = 0;
  for (std::size_t index = 0; index < pattern.tokens.size(); ++index) {
    const JsonToken& token = pattern.tokens[index];
    if (token.is(JsonToken::Kind::kArray) || token.is(JsonToken::Kind::kObject)) continue;
    const char* const start = pattern.text.c_str();
    const std::size_t begin = end + std::strspn(start + end, "{}[],: \t\r\n");
    end = begin + (token.is(JsonToken::Kind::kString) ? token.text.size() + 2
                                                      : std::strcspn(start + begin, "}], \t\r\n"));
    pattern.first_scalar.resize((end / 8) + 1, static_cast<std::uint16_t>(pattern.scalars.size()));
    pattern.scalars.push_back({static_cast<std::uint16_t>(begin), static_cast<std::uint16_t>(end),
                               static_cast<std::uint16_t>(index)});
  }
  pattern.first_scalar.resize((node.size() / 8) + 1,
                              static_cast<std::uint16_t>(pattern.scalars.size()));
  by_name_[NameOfNode(pattern.text)].push_back(&pattern);
}

}  // namespace et
