#include "et/trace/like_nodes.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "et/base/text.h"

namespace et {
namespace {

std::string_view NameOfNode(std::string_view node) {
  constexpr std::size_t kWithin = 256;
  constexpr std::string_view kKey = R"(name":)";
  node = node.substr(0, kWithin);
  const std::size_t key = node.find(kKey);
  if (key == std::string_view::npos) return {};
  node.remove_prefix(key + kKey.size());
  return node.substr(0, node.find(','));
}

std::size_t CommonLength(const char* a, const char* b, std::size_t most) {
  std::size_t length = 0;
  for (; std::endian::native == std::endian::little && most - length >= 8; length += 8) {
    std::uint64_t first = 0;
    std::uint64_t second = 0;
    std::memcpy(&first, a + length, sizeof(first));
    std::memcpy(&second, b + length, sizeof(second));
    if (first != second) return length + (std::countr_zero(first ^ second) / 8);
  }
  while (length < most && a[length] == b[length]) ++length;
  return length;
}

// A short run of digits, or a string with no escape. Returns its end, or null for anything else.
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

LikeNodes::Match LikeNodes::Parse(std::string_view text) {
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

void LikeNodes::Restore() {
  for (const auto& [place, token] : replaced_) *place = token;
  replaced_.clear();
}

std::size_t LikeNodes::Fit(Pattern& pattern, std::string_view text) {
  Restore();
  std::size_t own = 0;  // How far the pattern has been compared, and the text.
  std::size_t at = 0;
  for (auto scalar = pattern.scalars.begin();; ++scalar) {
    const std::size_t common = CommonLength(&pattern.text[own], text.data() + at,
                                            std::min(pattern.text.size() - own, text.size() - at));
    own += common;
    at += common;
    if (own == pattern.text.size()) return at;
    // A number that is longer than the pattern's differs only at that one's end.
    scalar = std::max(scalar, pattern.scalars.begin() + pattern.scalar_from[own / 8]);
    while (scalar != pattern.scalars.end() && scalar->end < own) ++scalar;
    if (scalar == pattern.scalars.end() || scalar->begin > own) return 0;
    JsonToken& token = pattern.tokens[scalar->token];
    const bool was_string = token.is(JsonToken::Kind::kString);
    replaced_.emplace_back(&token, token);
    const char* const end = ParsePlainScalar(text.data() + at - (own - scalar->begin), token);
    // It may be a key, which must stay a string.
    if (end == nullptr || (was_string && !token.is(JsonToken::Kind::kString))) return 0;
    own = scalar->end;
    at = end - text.data();
  }
}

void LikeNodes::Learn(std::string_view node) {
  constexpr std::size_t kLongestNode = 16U << 10U;
  constexpr std::size_t kMostBytes = 512U << 10U;
  constexpr std::size_t kMostOfAName = 12;
  if (node.size() > kLongestNode || bytes_ > kMostBytes || !node.starts_with('{') ||
      Contains(node, "\\")) {
    return;
  }
  const auto named = by_name_.find(NameOfNode(node));
  if (named != by_name_.end() && named->second.size() == kMostOfAName) return;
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
    pattern.scalar_from.resize((end / 8) + 1, static_cast<std::uint16_t>(pattern.scalars.size()));
    pattern.scalars.push_back({static_cast<std::uint16_t>(begin), static_cast<std::uint16_t>(end),
                               static_cast<std::uint16_t>(index)});
  }
  pattern.scalar_from.resize((node.size() / 8) + 1,
                             static_cast<std::uint16_t>(pattern.scalars.size()));
  by_name_[NameOfNode(pattern.text)].push_back(&pattern);
}

}  // namespace et
