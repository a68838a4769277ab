#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "et/trace/json_tape.h"

namespace et {

// Most nodes in a trace have the same text as an earlier node, except for ids and sizes. This class
// keeps earlier nodes as patterns and parses only the values that differ. It gives the same tokens
// as JsonTape, several times as fast.
class NodePatterns {
 public:
  struct Match {
    const JsonToken* root = nullptr;  // Null if no pattern fits. Valid until the next call.
    std::size_t length = 0;
  };

  // Parses the node at the start of `text`, which must be followed by a NUL in memory.
  Match Parse(std::string_view text);
  // Keeps `node`, which must be valid JSON, as a pattern. Does nothing if the node is too long or
  // has escapes, or if enough patterns are kept already.
  void Learn(std::string_view node);

 private:
  struct Scalar {
    std::uint16_t begin = 0;
    std::uint16_t end = 0;
    std::uint16_t token = 0;
  };
  struct Pattern {
    std::string text;
    std::vector<JsonToken> tokens;
    std::vector<Scalar> scalars;
    // For each 8-byte block of `text`, the index of the first scalar that ends in or after it.
    std::vector<std::uint16_t> first_scalar;
  };

  // Returns the length of the node at the start of `text`, or 0 if it does not fit `pattern`.
  std::size_t Fit(Pattern& pattern, std::string_view text);

  std::deque<Pattern> patterns_;
  // Patterns by node name, the most recently matched first.
  std::unordered_map<std::string_view, std::vector<Pattern*>> by_name_;
  std::size_t bytes_ = 0;
  // The tokens that Fit overwrote, with their original values.
  std::vector<std::pair<JsonToken*, JsonToken>> replaced_;
  JsonTape tape_{kHighestLimits.nesting};
};

}  // namespace et
