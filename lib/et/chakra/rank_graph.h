#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "et/chakra/file.h"
#include "et/cost/prices.h"
#include "et/plan/plan.h"

namespace et::chakra {

// What a rank's operators were measured to take.
struct Durations {
  std::string source;  // Empty if there is no measurement.
  std::unordered_map<NodeId, double> us;
};

// A plan as nodes, whose ids are their places. A call is one node, which has only its dependencies.
struct RankGraph {
  std::vector<Node> nodes;
  std::vector<std::uint64_t> calls;

  std::int64_t measured = 0;  // Operators with a measured time. The others have an estimate.
  std::int64_t estimated = 0;
  std::int64_t views = 0;                        // And allocations. They have no node.
  std::map<std::string, std::int64_t> stood_in;  // Their work is not known.
};

// A node comes after those whose results it uses, the one before it on its stream, and the calls
// and streams that its stream has waited for.
RankGraph MakeRankGraph(const Plan& plan, const Durations& durations, const Pricer& pricer);

}  // namespace et::chakra
