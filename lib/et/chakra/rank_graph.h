#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "et/chakra/file.h"
#include "et/cost/prices.h"
#include "et/plan/plan.h"

namespace et::chakra {

// The measured durations of a rank's operators.
struct Durations {
  std::string source;  // Empty if there is no measurement.
  std::unordered_map<NodeId, double> us;
};

// A plan as Chakra nodes. A node's id is its index. Each communication call is a placeholder node
// that has only its dependencies.
struct RankGraph {
  std::vector<Node> nodes;
  std::vector<std::uint64_t> calls;  // The id of each call's placeholder.

  std::int64_t measured = 0;  // Operators with a measured time. The others have an estimate.
  std::int64_t estimated = 0;
  std::int64_t views = 0;                        // Views and allocations, which get no node.
  std::map<std::string, std::int64_t> stood_in;  // Operators whose work is not known, by name.
};

// A node depends on the nodes whose results it uses, on the previous node of its stream, and on the
// calls and streams that its stream has waited for.
RankGraph MakeRankGraph(const Plan& plan, const Durations& durations, const Pricer& pricer);

}  // namespace et::chakra
