#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace et {

// How a fact about a job is known.
enum class Source : std::uint8_t {
  kRecorded,
  kGiven,      // Supplied by the user.
  kInferred,   // The only value that fits the trace.
  kAmbiguous,  // One of several values that fit the trace.
  kAssumed,    // The trace says nothing, so the most common value is used.
};

inline std::string_view ToString(Source source) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"recorded", "given", "inferred", "ambiguous", "assumed"});
  return kNames.at(static_cast<std::size_t>(source));
}

template <typename T>
struct Fact {
  T value = {};
  Source source = Source::kAssumed;
};

}  // namespace et
