#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/limits.h"

namespace et {

// One JSON value. Tokens are stored in a flat array (the tape), each followed by its children. An
// object's children alternate between keys and values.
struct JsonToken {
  enum class Kind : std::uint8_t { kNull, kBool, kInt, kDouble, kString, kArray, kObject };

  Kind kind = Kind::kNull;
  std::uint32_t size = 0;    // The number of array items or object members.
  std::uint32_t extent = 1;  // The number of tokens in this value, including this one.
  std::int64_t integer = 0;  // For a bool, 0 or 1.
  double real = 0;
  std::string_view text;

  bool is(Kind other) const { return kind == other; }
  const JsonToken* first_child() const { return this + 1; }
  const JsonToken* next() const { return this + extent; }
  // The value of member `key`, or null if there is none or this is not an object. It is inlined so
  // that each key is compared as a constant.
  [[gnu::always_inline]] const JsonToken* Find(std::string_view key) const {
    if (!is(Kind::kObject)) return nullptr;
    for (const JsonToken* member = first_child(); member != next(); member = member[1].next()) {
      if (member->text == key) return member + 1;
    }
    return nullptr;
  }
  // Also returns null if the value is not of the `wanted` kind.
  [[gnu::always_inline]] const JsonToken* Find(std::string_view key, Kind wanted) const {
    const JsonToken* const value = Find(key);
    return value != nullptr && value->is(wanted) ? value : nullptr;
  }
};

// Parses one JSON value at a time into a reused array of tokens. A JSON library cannot read what
// PyTorch writes: node names are not escaped, bytes above 127 become \uffffffXX, and old versions
// write bare inf and nan.
class JsonTape {
 public:
  enum class Outcome : std::uint8_t { kParsed, kNeedsMore, kInvalid, kTooDeep };

  explicit JsonTape(std::int64_t max_depth = Limits().nesting) : max_depth_(max_depth) {}

  // Parses the value at the start of `text`, which must be followed by a NUL in memory. If
  // `verbatim` is a part of `text`, the string that starts there is copied without unescaping.
  // Tokens point into `text` and are valid until the next call.
  Outcome Parse(std::string_view text, std::string_view verbatim = {});

  const JsonToken& root() const { return tokens_.front(); }
  // The length of the value in bytes, or the offset of the error.
  std::size_t consumed() const { return static_cast<std::size_t>(at_ - begin_); }
  std::string_view expected() const { return expected_; }  // After kInvalid, the missing syntax.

 private:
  // Each Parse function takes a pointer to the start of its value and returns the end, or null on
  // an error. The pointer is a parameter rather than a member so that it stays in a register.
  const char* ParseValue(const char* at, int depth);
  const char* ParseArray(const char* at, int depth);
  const char* ParseObject(const char* at, int depth);
  const char* ParseString(const char* at);
  const char* ParseStringSlowly(const char* start);
  const char* ParseInteger(const char* at);
  const char* ParseNumber(const char* at);
  const char* ParseWord(const char* at);
  const char* AppendUnicodeEscape(const char* at, std::string& text);
  const char* Fail(const char* at, std::string_view expected);
  JsonToken& Add(JsonToken::Kind kind);
  void Grow();
  void Close(std::ptrdiff_t container, std::uint32_t size);

  std::int64_t max_depth_;
  std::vector<JsonToken> tokens_;  // Never shrinks, so that its memory is reused.
  JsonToken* next_token_ = nullptr;
  JsonToken* tokens_end_ = nullptr;
  std::deque<std::string> unescaped_;
  const char* begin_ = nullptr;
  const char* at_ = nullptr;
  const char* end_ = nullptr;
  std::string_view verbatim_;
  std::string_view expected_;
  bool too_deep_ = false;
};

}  // namespace et
