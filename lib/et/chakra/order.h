#pragma once

#include <vector>

#include "et/base/finding.h"
#include "et/chakra/file.h"

namespace et::chakra {

// A file's dependencies with the compute left out: each gate is a call, or a place where several
// meet.
struct Gate {
  int call = -1;           // Its number among the rank's calls, in the order below.
  std::vector<int> after;  // Earlier gates.
};

// One way to issue a file's nodes in turn.
struct Order {
  struct Step {
    int node = 0;          // Into File::nodes.
    bool is_wait = false;  // For that node, a call.
  };

  std::vector<Step> steps;
  std::vector<Gate> gates;
};

// As the simulator would if calls took no time, but that a call is waited for only when nothing
// else can be issued. Reports doubled ids, dependencies on absent ones, and cycles.
Order FindOrder(const File& file, Findings& findings);

}  // namespace et::chakra
