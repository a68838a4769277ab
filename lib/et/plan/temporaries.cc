#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "et/base/numbers.h"
#include "et/ops/op_traits.h"
#include "et/plan/inner_operators.h"

namespace et {
namespace {

struct Temporary {
  std::int64_t bytes = 0;
  std::size_t first = 0;  // `first` and `last` index the operator's descendants.
  std::size_t last = 0;
};

}  // namespace

bool AllocatesOutputs(const Node& node) {
  return node.schema != nullptr &&
         std::ranges::none_of(node.schema->returns, &Parameter::is_alias) &&
         !AnyTensor(node.inputs, &RecordedTensor::is_sparse);
}

std::optional<std::int64_t> PeakOfTemporaries(const Program& program, NodeIndex outer) {
  constexpr std::size_t kMinTemporaries = 8;
  const auto inner = program.tree.descendants(outer);
  if (inner.size() < 2 * kMinTemporaries) return std::nullopt;
  std::vector<Temporary> temporaries;
  std::unordered_map<std::int64_t, std::size_t> latest;  // By storage.
  std::vector<std::pair<std::size_t, NodeIndex>> open;
  // Ends the innermost open node. Its outputs are new temporaries, unless a node inside made them.
  const auto close = [&](std::size_t now) {
    const auto [begin, index] = open.back();
    open.pop_back();
    const Node& node = program.nodes[index];
    ForEachTensor(node.inputs, [&](const RecordedTensor& input) {
      if (latest.contains(input.storage)) temporaries[latest[input.storage]].last = now;
    });
    if (!AllocatesOutputs(node)) return;
    ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
      const auto known = latest.find(output.storage);
      if (known != latest.end() && temporaries[known->second].first > begin) {
        temporaries[known->second].last = now;
      } else if (HasData(output) && !SharesInputStorage(node, output) &&
                 !SharesInputStorage(program.nodes[outer], output)) {
        latest[output.storage] = temporaries.size();
        temporaries.push_back({output.EndByte(), now, now});
      }
    });
  };
  for (std::size_t i = 0; i < inner.size(); ++i) {
    while (!open.empty() && !program.tree.IsWithin(inner[i], open.back().second)) close(i);
    open.emplace_back(i, inner[i]);
    // This node's output may reuse a freed address. Forget the old tensor there now, or the
    // children's uses would extend its lifetime.
    const Node& node = program.nodes[inner[i]];
    if (!AllocatesOutputs(node)) continue;
    ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
      if (!SharesInputStorage(node, output)) latest.erase(output.storage);
    });
  }
  while (!open.empty()) close(inner.size());
  if (temporaries.size() < kMinTemporaries) return std::nullopt;
  ForEachTensor(program.nodes[outer].outputs, [&](const RecordedTensor& output) {
    if (latest.contains(output.storage)) temporaries[latest[output.storage]].bytes = 0;
  });

  std::map<std::size_t, std::int64_t> changes;
  for (const auto& [bytes, first, last] : temporaries) {
    changes[first] = SaturatingAdd(changes[first], bytes);
    changes[last + 1] = SaturatingAdd(changes[last + 1], -std::max<std::int64_t>(bytes, 0));
  }
  std::int64_t live = 0;
  std::int64_t peak = 0;
  for (const auto& [place, change] : changes) {
    peak = std::max(peak, live = SaturatingAdd(live, change));
  }
  return peak;
}

}  // namespace et
