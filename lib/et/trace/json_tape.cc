#include "et/trace/json_tape.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <optional>

#include "et/base/limits.h"

namespace et {
namespace {

using Kind = JsonToken::Kind;

bool IsDigit(char character) { return character >= '0' && character <= '9'; }

constexpr std::array<bool, 256> kEndsPlainText = [] {
  std::array<bool, 256> table{};
  std::fill_n(table.begin(), 0x20, true);
  table['"'] = table['\\'] = true;
  return table;
}();

bool EndsPlainText(char character) { return kEndsPlainText[static_cast<unsigned char>(character)]; }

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

const JsonToken* JsonToken::Find(std::string_view key) const {
  if (!is(Kind::kObject)) return nullptr;
  for (const JsonToken* member = first_child(); member != next(); member = member[1].next()) {
    if (member->text == key) return member + 1;
  }
  return nullptr;
}

JsonTape::Outcome JsonTape::Parse(std::string_view text, std::string_view verbatim) {
  tokens_.clear();
  unescaped_.clear();
  begin_ = at_ = text.data();
  end_ = begin_ + text.size();
  verbatim_ = verbatim;
  too_deep_ = false;
  if (ParseValue(0)) return Outcome::kParsed;
  if (too_deep_) return Outcome::kTooDeep;
  return at_ >= end_ ? Outcome::kNeedsMore : Outcome::kInvalid;
}

bool JsonTape::Fail(std::string_view expected) {
  expected_ = expected;
  return false;
}

void JsonTape::SkipSpace() {
  while (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t') ++at_;
}

bool JsonTape::ParseValue(int depth) {
  SkipSpace();
  if (*at_ == '"') return ParseString();
  if (*at_ == '[' || *at_ == '{') return ParseContainer(depth + 1, *at_ == '{');
  if (IsDigit(*at_) || (*at_ == '-' && IsDigit(at_[1]))) return ParseNumber();
  return ParseWord();
}

bool JsonTape::ParseContainer(int depth, bool is_object) {
  too_deep_ = depth > kMaxJsonDepth;
  if (too_deep_) return false;
  const char close = is_object ? '}' : ']';
  const std::size_t self = tokens_.size();
  tokens_.push_back({.kind = is_object ? Kind::kObject : Kind::kArray});
  ++at_;
  SkipSpace();
  std::uint32_t size = 0;
  for (; *at_ != close; ++size) {
    if (size > 0) {
      if (*at_ != ',') return Fail(is_object ? "',' or '}'" : "',' or ']'");
      ++at_;
    }
    if (is_object) {
      SkipSpace();
      if (*at_ != '"') return Fail("a key");
      if (!ParseString()) return false;
      SkipSpace();
      if (*at_ != ':') return Fail("':'");
      ++at_;
    }
    if (!ParseValue(depth)) return false;
    SkipSpace();
  }
  ++at_;
  tokens_[self].size = size;
  tokens_[self].extent = static_cast<std::uint32_t>(tokens_.size() - self);
  return true;
}

bool JsonTape::ParseString() {
  const char* const start = ++at_;
  const char* stop = start;
  if (start == verbatim_.data()) {
    stop += verbatim_.size();
  } else {
    while (!EndsPlainText(*stop)) ++stop;
  }
  at_ = stop;
  if (*stop != '"') return ParseEscapedString(start);
  tokens_.push_back({.kind = Kind::kString, .text = {start, stop}});
  ++at_;
  return true;
}

bool JsonTape::ParseEscapedString(const char* start) {
  std::string& text = unescaped_.emplace_back(start, at_);
  while (*at_ != '"') {
    if (*at_ != '\\') {
      if (EndsPlainText(*at_)) return Fail("the end of a string");
      text += *at_++;
      continue;
    }
    ++at_;
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    if (const auto letter = kLetters.find(*at_); letter != std::string_view::npos) {
      text += kMeanings[letter];
      ++at_;
    } else if (*at_ != 'u' || !AppendUnicodeEscape(text)) {
      return Fail("an escape sequence");
    }
  }
  ++at_;
  tokens_.push_back({.kind = Kind::kString, .text = text});
  return true;
}

bool JsonTape::AppendUnicodeEscape(std::string& text) {
  const std::string_view rest(at_ + 1, end_);
  if (const auto wide = ParseHex(rest, 8); wide && rest.starts_with("ffffff")) {
    text += static_cast<char>(*wide & 0xFFU);  // The observer printed a negative char as an int.
    at_ += 9;
    return true;
  }
  const std::optional<unsigned> unit = ParseHex(rest, 4);
  if (!unit) {
    if (rest.size() < 4) at_ = end_;
    return false;
  }
  unsigned code = *unit;
  at_ += 5;
  if ((code & 0xFC00U) == 0xD800U && rest.substr(4).starts_with("\\u")) {
    if (const auto low = ParseHex(rest.substr(6), 4); low && (*low & 0xFC00U) == 0xDC00U) {
      code = 0x10000U + ((code & 0x3FFU) << 10U) + (*low & 0x3FFU);
      at_ += 6;
    }
  }
  AppendUtf8(code, text);
  return true;
}

bool JsonTape::ParseNumber() {
  JsonToken token{.kind = Kind::kInt};
  std::from_chars_result parsed = std::from_chars(at_, end_, token.integer);
  if (*parsed.ptr == '.' || *parsed.ptr == 'e' || *parsed.ptr == 'E') {
    token.kind = Kind::kDouble;
    parsed = std::from_chars(at_, end_, token.real);
  } else if (parsed.ec != std::errc()) {
    std::uint64_t bits = 0;  // Pointers and seeds use the top bit.
    parsed = std::from_chars(at_, end_, bits);
    token.integer = static_cast<std::int64_t>(bits);
  }
  if (parsed.ec != std::errc()) return Fail("a number of at most 64 bits");
  at_ = parsed.ptr;
  // The digits, or an exponent, may go on in text that has not been read yet.
  if (std::string_view(at_, end_).find_first_not_of("eE+-") == std::string_view::npos) {
    at_ = end_;
    return false;
  }
  tokens_.push_back(token);
  return true;
}

bool JsonTape::ParseWord() {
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
  const std::string_view rest(at_, end_);
  for (const JsonToken& word : kWords) {
    if (rest.starts_with(word.text)) {
      at_ += word.text.size();
      tokens_.push_back(word);
      return true;
    }
    if (word.text.starts_with(rest)) at_ = end_;
  }
  return Fail("a value");
}

}  // namespace et
