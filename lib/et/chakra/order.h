#pragma once

#include <vector>

#include "et/chakra/file.h"
#include "et/comm/exchanges.h"

namespace et::chakra {

// A node of a file's dependency graph once the compute is left out: either a communication call, or
// a point where several dependencies join.
struct Gate {
  int call = -1;           // Index among the calls in Order::steps; -1 for a join.
  std::vector<int> after;  // The gates that it depends on.
};

// A sequential order of a file's nodes that respects their dependencies.
struct Order {
  struct Step {
    int node = 0;          // Into File::nodes.
    bool is_wait = false;  // The step waits for the node, which is a call issued earlier.
  };

  std::vector<Step> steps;
  std::vector<Gate> gates;
};

// Orders the nodes as ASTRA-sim would if calls took no time, except that a call is waited for only
// when nothing else can be issued. Reports duplicate ids, dependencies on missing ids, and cycles.
Order FindOrder(const File& file, Findings& findings);

// Finds where ASTRA-sim would deadlock, given that it runs one collective or send of a rank at a
// time. `gates` has the gates of each rank. The ranks must agree on their calls.
std::optional<Finding> FindDeadlock(const Exchanges& job, std::span<const std::vector<Gate>> gates);

}  // namespace et::chakra
