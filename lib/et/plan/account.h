#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace et {

// What became of a node. Every node has exactly one class; docs/replay.md defines them.
enum class NodeClass : std::uint8_t {
  kRun,
  kTranslated,
  kExpanded,
  kCovered,
  kLabel,
  kNotSelected,
  kStoodIn,
  kSkipped,
};

inline constexpr auto kNodeClassNames = std::to_array<std::string_view>(
    {"run", "translated", "expanded", "covered", "label", "not_selected", "stood_in", "skipped"});

inline std::string_view ToString(NodeClass node_class) {
  return kNodeClassNames.at(static_cast<std::size_t>(node_class));
}

struct ClassCounts {
  std::array<std::int64_t, kNodeClassNames.size()> counts = {};

  std::int64_t& operator[](NodeClass which) { return counts.at(static_cast<std::size_t>(which)); }
  std::int64_t operator[](NodeClass which) const {
    return counts.at(static_cast<std::size_t>(which));
  }

  std::int64_t replayed() const {
    return (*this)[NodeClass::kRun] + (*this)[NodeClass::kTranslated];
  }
  std::int64_t total() const {
    std::int64_t sum = 0;
    for (const std::int64_t count : counts) sum += count;
    return sum;
  }
};

struct Account {
  ClassCounts nodes;        // Adds up to the nodes in the file.
  ClassCounts operators;    // The compute nodes that are work.
  ClassCounts collectives;  // Calls, not waits.
};

}  // namespace et
