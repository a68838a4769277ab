#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "et/chakra/file.h"
#include "et/chakra/groups.h"
#include "et/rules/job_analysis.h"

namespace et::chakra {

// A job's communication calls, rewritten as the collectives, sends and receives that ASTRA-sim
// supports, in an order in which it cannot deadlock.
class SimulatedCalls {
 public:
  // `job` must be whole and runnable, and outlive this.
  explicit SimulatedCalls(const Job& job);

  // The nodes have no ids or dependencies yet. There are none if the call moves no data.
  std::vector<Node> NodesOf(int rank, int call) const;
  // The rank's calls, in an order that is consistent across all ranks.
  const std::vector<int>& OrderOf(int rank) const { return orders_[rank]; }

  const Groups& groups() const { return groups_; }
  // Counts the rewritten calls, by a text such as "barrier: an all-reduce of 4 bytes...".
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

}  // namespace et::chakra
