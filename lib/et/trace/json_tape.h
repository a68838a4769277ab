#ifndef ET_TRACE_JSON_TAPE_H_
#define ET_TRACE_JSON_TAPE_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace et {

// One JSON value, followed on the tape by its children. An object's children alternate between
// keys and values.
struct JsonToken {
  enum class Kind : std::uint8_t { kNull, kBool, kInt, kDouble, kString, kArray, kObject };

  Kind kind = Kind::kNull;
  std::uint32_t size = 0;    // Items of an array, members of an object.
  std::uint32_t extent = 1;  // Tokens in this value, itself included.
  std::int64_t integer = 0;  // Of a bool too.
  double real = 0;
  std::string_view text;

  bool is(Kind other) const { return kind == other; }
  const JsonToken* first_child() const { return this + 1; }
  const JsonToken* next() const { return this + extent; }
  // The value of member `key`; null if there is none or this is no object.
  const JsonToken* Find(std::string_view key) const;
};

// Parses one value at a time into a reused buffer. A JSON library will not do, because what
// PyTorch writes is not quite JSON: labels are not escaped, bytes above 127 become \uffffffXX,
// and old versions write bare inf and nan.
class JsonTape {
 public:
  enum class Outcome : std::uint8_t { kParsed, kNeedsMore, kInvalid, kTooDeep };

  // Parses the value at the start of `text`, which a NUL must follow in memory. If `verbatim`
  // lies within `text`, the string that starts there is taken as it stands. Tokens point into
  // `text` and last until the next call.
  Outcome Parse(std::string_view text, std::string_view verbatim = {});

  const JsonToken& root() const { return tokens_.front(); }
  // Bytes consumed: the value's length, or where the fault is.
  std::size_t consumed() const { return static_cast<std::size_t>(at_ - begin_); }
  std::string_view expected() const { return expected_; }  // After kInvalid.

 private:
  bool ParseValue(int depth);
  bool ParseContainer(int depth, bool is_object);
  bool ParseString();
  bool ParseEscapedString(const char* start);
  bool AppendUnicodeEscape(std::string& text);
  bool ParseNumber();
  bool ParseWord();
  void SkipSpace();
  bool Fail(std::string_view expected);

  std::vector<JsonToken> tokens_;
  std::deque<std::string> unescaped_;
  const char* begin_ = nullptr;
  const char* at_ = nullptr;
  const char* end_ = nullptr;
  std::string_view verbatim_;
  std::string_view expected_;
  bool too_deep_ = false;
};

}  // namespace et

#endif  // ET_TRACE_JSON_TAPE_H_
