#include "et/trace/json_tape.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <limits>
#include <optional>

namespace et {
namespace {

using Kind = JsonToken::Kind;

bool IsDigit(char character) { return character >= '0' && character <= '9'; }

bool EndsPlainText(char character) {
  return character == '"' || character == '\\' || static_cast<unsigned char>(character) < 0x20;
}

// Finds the first character for which EndsPlainText is true, eight bytes at a time. The NUL at
// `end` stops the search.
[[gnu::always_inline]] inline const char* SkipPlainText(const char* at, const char* end) {
  constexpr std::uint64_t kEachByte = 0x0101010101010101U;
  for (; std::endian::native == std::endian::little && end - at >= 8; at += 8) {
    std::uint64_t bytes = 0;
    std::memcpy(&bytes, at, sizeof(bytes));
    // XOR with 2 maps the quote to 0x20, so subtracting 0x21 sets the top bit of the first quote or
    // control character. The second term does the same for a backslash.
    const std::uint64_t borrows = ((bytes ^ (kEachByte * 2)) - (kEachByte * 0x21)) |
                                  ((bytes ^ (kEachByte * '\\')) - kEachByte);
    const std::uint64_t hits = borrows & ~bytes & (kEachByte * 0x80);
    if (hits != 0) return at + (std::countr_zero(hits) / 8);
  }
  while (!EndsPlainText(*at)) ++at;
  return at;
}

[[gnu::always_inline]] inline const char* SkipSpace(const char* at) {
  if (*at == ' ') ++at;
  if (*at > ' ') [[likely]] {
    return at;
  }
  while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') ++at;
  return at;
}

std::optional<unsigned> ParseHex(std::string_view text, std::size_t digits) {
  if (text.size() < digits) return std::nullopt;
  unsigned value = 0;
  const char* const end = &text[0] + digits;
  return std::from_chars(&text[0], end, value, 16).ptr == end ? std::optional(value) : std::nullopt;
}

void AppendUtf8(unsigned code, std::string& text) {
  unsigned trailing = 0;
  for (const unsigned limit : {0x80U, 0x800U, 0x10000U}) trailing += code >= limit ? 1 : 0;
  constexpr std::array<unsigned, 4> kLeads = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads[trailing] | (code >> (6 * trailing)));
  while (trailing-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * trailing)) & 0x3FU));
}

}  // namespace

const char* JsonTape::Fail(const char* at, std::string_view expected) {
  at_ = at;
  expected_ = expected;
  return nullptr;
}

[[gnu::noinline]] void JsonTape::Grow() {
  const std::size_t used = tokens_.size();
  tokens_.resize(std::max<std::size_t>(2 * used, 16));
  next_token_ = tokens_.data() + used;
  tokens_end_ = tokens_.data() + tokens_.size();
}

[[gnu::always_inline]] inline JsonToken& JsonTape::Add(Kind kind) {
  if (next_token_ == tokens_end_) [[unlikely]] {
    Grow();
  }
  return *next_token_++ = {.kind = kind};
}

[[gnu::always_inline]] inline void JsonTape::Close(std::ptrdiff_t container, std::uint32_t size) {
  JsonToken& token = tokens_[container];
  token.size = size;
  token.extent = static_cast<std::uint32_t>(next_token_ - &token);
}

[[gnu::always_inline]] inline const char* JsonTape::ParseString(const char* at) {
  const char* const start = at + 1;
  const char* const stop = SkipPlainText(start, end_);
  if (*stop != '"' || start == verbatim_.data()) [[unlikely]] {
    return ParseStringSlowly(start);
  }
  Add(Kind::kString).text = {start, stop};
  return stop + 1;
}

// Fast path for a short run of digits, which nearly every number is. Others go to ParseNumber.
[[gnu::always_inline]] inline const char* JsonTape::ParseInteger(const char* at) {
  constexpr std::ptrdiff_t kDigitsThatFit = 18;
  const char* stop = at;
  std::uint64_t value = 0;
  for (; IsDigit(*stop); ++stop) value = (value * 10) + (*stop - '0');
  if (stop - at > kDigitsThatFit || (*stop != ',' && *stop != ']' && *stop != '}')) {
    return ParseNumber(at);
  }
  Add(Kind::kInt).integer = static_cast<std::int64_t>(value);
  return stop;
}

[[gnu::always_inline]] inline const char* JsonTape::ParseValue(const char* at, int depth) {
  if (*at == '"') return ParseString(at);
  if (IsDigit(*at)) return ParseInteger(at);
  if (*at != '[' && *at != '{') {
    return *at == '-' && IsDigit(at[1]) ? ParseNumber(at) : ParseWord(at);
  }
  if (depth >= max_depth_) [[unlikely]] {
    too_deep_ = true;
    return Fail(at, "");
  }
  if (at[0] == '[' && at[1] == ']') {  // Fast path: a non-tensor's shape and strides are [].
    Add(Kind::kArray);
    return at + 2;
  }
  return *at == '[' ? ParseArray(at, depth + 1) : ParseObject(at, depth + 1);
}

JsonTape::Outcome JsonTape::Parse(std::string_view text, std::string_view verbatim) {
  next_token_ = tokens_.data();
  tokens_end_ = next_token_ + tokens_.size();
  unescaped_.clear();
  begin_ = text.data();
  end_ = begin_ + text.size();
  verbatim_ = verbatim;
  too_deep_ = false;
  if (const char* const stop = ParseValue(SkipSpace(begin_), 0)) {
    at_ = stop;
    return Outcome::kParsed;
  }
  if (too_deep_) return Outcome::kTooDeep;
  return at_ >= end_ ? Outcome::kNeedsMore : Outcome::kInvalid;
}

const char* JsonTape::ParseArray(const char* at, int depth) {
  const std::ptrdiff_t self = next_token_ - tokens_.data();
  Add(Kind::kArray);
  std::uint32_t size = 0;
  for (at = SkipSpace(at + 1); *at != ']'; at = SkipSpace(at)) {
    if (size++ > 0) {
      if (*at != ',') return Fail(at, "',' or ']'");
      at = SkipSpace(at + 1);
    }
    at = ParseValue(at, depth);
    if (at == nullptr) return nullptr;
  }
  Close(self, size);
  return at + 1;
}

const char* JsonTape::ParseObject(const char* at, int depth) {
  const std::ptrdiff_t self = next_token_ - tokens_.data();
  Add(Kind::kObject);
  std::uint32_t size = 0;
  for (at = SkipSpace(at + 1); *at != '}'; at = SkipSpace(at)) {
    if (size++ > 0) {
      if (*at != ',') return Fail(at, "',' or '}'");
      at = SkipSpace(at + 1);
    }
    if (*at != '"') return Fail(at, "a key");
    at = ParseString(at);
    if (at == nullptr) return nullptr;
    at = SkipSpace(at);
    if (*at != ':') return Fail(at, "':'");
    at = ParseValue(SkipSpace(at + 1), depth);
    if (at == nullptr) return nullptr;
  }
  Close(self, size);
  return at + 1;
}

// Parses a string that has escapes, or the `verbatim_` string.
const char* JsonTape::ParseStringSlowly(const char* start) {
  const char* at = start == verbatim_.data() ? start + verbatim_.size() : start;
  std::string& text = unescaped_.emplace_back(start, at);
  while (true) {
    const char* const stop = SkipPlainText(at, end_);
    text.append(at, stop);
    if (*stop == '"') {
      Add(Kind::kString).text = text;
      return stop + 1;
    }
    if (*stop != '\\') return Fail(stop, "the end of a string");
    at = stop + 1;
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    if (const auto letter = kLetters.find(*at); letter != std::string_view::npos) {
      text += kMeanings[letter];
      ++at;
    } else {
      at = *at == 'u' ? AppendUnicodeEscape(at, text) : Fail(at, "an escape sequence");
      if (at == nullptr) return nullptr;
    }
  }
}

const char* JsonTape::AppendUnicodeEscape(const char* at, std::string& text) {
  const std::string_view rest(at + 1, end_);
  if (const auto wide = ParseHex(rest, 8); wide && rest.starts_with("ffffff")) {
    text += static_cast<char>(*wide & 0xFFU);  // PyTorch printed a byte above 127 as an int.
    return at + 9;
  }
  const std::optional<unsigned> unit = ParseHex(rest, 4);
  if (!unit) return Fail(rest.size() < 4 ? end_ : at, "an escape sequence");
  unsigned code = *unit;
  at += 5;
  if ((code & 0xFC00U) == 0xD800U && rest.substr(4).starts_with("\\u")) {
    if (const auto low = ParseHex(rest.substr(6), 4); low && (*low & 0xFC00U) == 0xDC00U) {
      code = 0x10000U + ((code & 0x3FFU) << 10U) + (*low & 0x3FFU);
      at += 6;
    }
  }
  AppendUtf8(code, text);
  return at;
}

const char* JsonTape::ParseNumber(const char* at) {
  JsonToken& token = Add(Kind::kInt);
  std::from_chars_result parsed = std::from_chars(at, end_, token.integer);
  if (*parsed.ptr == '.' || *parsed.ptr == 'e' || *parsed.ptr == 'E') {
    token = {.kind = Kind::kDouble};
    parsed = std::from_chars(at, end_, token.real);
  } else if (parsed.ec != std::errc() && *at != '-') {
    std::uint64_t bits = 0;  // Pointers and seeds can exceed INT64_MAX, so try unsigned.
    parsed = std::from_chars(at, end_, bits);
    token.integer = static_cast<std::int64_t>(bits);
  }
  // The digits, a fraction or an exponent may continue in text that has not been read yet.
  const bool is_exponent = *parsed.ptr == 'e' || *parsed.ptr == 'E';
  if (parsed.ptr == end_ || (is_exponent && end_ - parsed.ptr <= 2)) return Fail(end_, "a digit");
  return parsed.ec == std::errc() ? parsed.ptr : Fail(at, "a number of at most 64 bits");
}

const char* JsonTape::ParseWord(const char* at) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  static constexpr auto kWords = std::to_array<JsonToken>({
      {.kind = Kind::kBool, .integer = 0, .text = "false"},
      {.kind = Kind::kBool, .integer = 1, .text = "true"},
      {.kind = Kind::kNull, .text = "null"},
      {.kind = Kind::kDouble, .real = kInfinity, .text = "inf"},
      {.kind = Kind::kDouble, .real = -kInfinity, .text = "-inf"},
      {.kind = Kind::kDouble, .real = kNan, .text = "nan"},
      {.kind = Kind::kDouble, .real = kNan, .text = "-nan"},
      {.kind = Kind::kDouble, .real = kInfinity, .text = "Infinity"},
      {.kind = Kind::kDouble, .real = -kInfinity, .text = "-Infinity"},
      {.kind = Kind::kDouble, .real = kNan, .text = "NaN"},
  });
  const std::string_view rest(at, end_);
  for (const JsonToken& word : kWords) {
    if (rest.starts_with(word.text)) {
      Add(word.kind) = word;
      return at + word.text.size();
    }
  }
  const auto is_cut = [&](const JsonToken& word) { return word.text.starts_with(rest); };
  return Fail(std::ranges::any_of(kWords, is_cut) ? end_ : at, "a value");
}

}  // namespace et
