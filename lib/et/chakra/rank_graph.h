#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "et/chakra/file.h"
#include "et/chakra/groups.h"
#include "et/cost/prices.h"
#include "et/plan/plan.h"
#include "et/rules/job_analysis.h"

namespace et::chakra {

// Rewrites a job's communication calls as the collectives, sends and receives that ASTRA-sim
// supports, and orders them so that ASTRA-sim cannot deadlock.
class SimulatedCalls {
 public:
  // `job` must have all its ranks, be runnable, and outlive this object.
  explicit SimulatedCalls(const Job& job);

  // Returns a call's Chakra nodes, without ids or dependencies. Empty if the call moves no data.
  std::vector<Node> NodesOf(int rank, int call) const;
  // Returns the indices of the rank's calls, in an order that is consistent across all ranks.
  const std::vector<int>& OrderOf(int rank) const { return orders_[rank]; }

  const Groups& groups() const { return groups_; }
  // Counts the rewritten calls by description, such as "barrier: an all-reduce of 4 bytes...".
  const std::map<std::string, std::int64_t>& equivalents() const { return equivalents_; }

 private:
  enum class Form : std::uint8_t { kCollective, kTransfers, kNothing };
  struct Exchange {
    Form form = Form::kCollective;
    int tag = 0;
  };

  const Job& job_;
  std::vector<std::vector<Exchange>> exchanges_;  // By rank and call.
  std::vector<std::vector<int>> orders_;
  Groups groups_;
  std::map<std::string, std::int64_t> equivalents_;
};

// The measured durations of a rank's operators.
struct Durations {
  std::string source;  // Empty if there is no measurement.
  std::unordered_map<NodeId, double> us;
};

// One rank's plan, converted to Chakra nodes. A node's id is its index. Each communication call is
// a placeholder node that has only its dependencies.
struct RankGraph {
  std::vector<Node> nodes;
  std::vector<std::uint64_t> calls;  // The id of each call's placeholder.

  std::int64_t measured = 0;  // Counts operators with a measured time. The rest are `estimated`.
  std::int64_t estimated = 0;
  std::int64_t views = 0;                        // Views and allocations, which get no node.
  std::map<std::string, std::int64_t> stood_in;  // Counts operators of unknown work, by name.
};

// Builds the graph. A node depends on the nodes whose results it uses, on the previous node of its
// stream, and on the communication calls and other streams that its stream has waited for.
RankGraph MakeRankGraph(const Plan& plan, const Durations& durations, const Pricer& pricer);

}  // namespace et::chakra
