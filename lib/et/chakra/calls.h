#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "et/chakra/file.h"
#include "et/chakra/groups.h"
#include "et/rules/job_analysis.h"

namespace et::chakra {

// A job's calls in the forms that the simulator has, in an order in which it cannot deadlock.
class SimulatedCalls {
 public:
  // `job` must be whole and runnable, and outlive this.
  explicit SimulatedCalls(const Job& job);

  // Without ids and dependencies. None if the call moves nothing.
  std::vector<Node> NodesOf(int rank, int call) const;
  // The rank's calls. All ranks' orders are parts of one.
  const std::vector<int>& OrderOf(int rank) const { return orders_[rank]; }

  const Groups& groups() const { return groups_; }
  // How often each kind was changed, as "barrier: an all-reduce of one element for each member".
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
