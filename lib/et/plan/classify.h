#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "et/plan/account.h"
#include "et/plan/catalog.h"
#include "et/program/program.h"

namespace et {

// What a node that is work contributes to the plan.
enum class Role : std::uint8_t {
  kNone,      // Not work.
  kOperator,  // Runs, or has its outputs supplied.
  kNothing,   // Counts as an operator, but needs no step: an alias, a hint, undescribed work.
  kCall,
  kWait,
};

struct Classification {
  std::vector<NodeClass> classes;  // For each node.
  std::vector<Role> roles;
  std::map<NodeIndex, std::string> reasons;  // For each node that is stood in.
};

// Chooses the nodes that do the recorded work: nothing lost, nothing twice. It is the outermost
// operator, unless that is a wrapper, cannot run here, or hides a tensor that is used later.
Classification Classify(const Program& program, OperatorCatalog& catalog,
                        const std::vector<std::string>& skipped);

}  // namespace et
