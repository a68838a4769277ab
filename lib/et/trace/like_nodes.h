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

// A trace repeats the text of a few nodes with other ids and sizes. Comparing a node with such a
// pattern, and parsing only what differs, gives JsonTape's tokens several times as fast.
class LikeNodes {
 public:
  struct Match {
    const JsonToken* root = nullptr;  // Null if no pattern fits. It lasts until the next call.
    std::size_t length = 0;
  };

  // For the node at the start of `text`, which a NUL must follow in memory.
  Match Parse(std::string_view text);
  // Makes a pattern of `node`, which is valid JSON, unless there are enough.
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
    std::vector<std::uint16_t>
        scalar_from;  // For each 8 bytes, the first that ends in or after them.
  };

  // The length of the node; 0 if it does not fit.
  std::size_t Fit(Pattern& pattern, std::string_view text);
  void Restore();

  std::deque<Pattern> patterns_;
  std::unordered_map<std::string_view, std::vector<Pattern*>> by_name_;  // The last to fit first.
  std::size_t bytes_ = 0;
  std::vector<std::pair<JsonToken*, JsonToken>> replaced_;  // With the pattern's own.
  JsonTape tape_{kHighestLimits.nesting};
};

}  // namespace et
