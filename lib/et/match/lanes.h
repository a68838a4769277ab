#ifndef ET_MATCH_LANES_H_
#define ET_MATCH_LANES_H_

#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "et/match/job_match.h"

namespace et {

// Calls meet in order within a lane: the k-th call of each seat belongs to one exchange. A
// group's collectives are a lane; so are the transfers with one sender, receiver and tag.
struct Lane {
  int group = 0;
  bool is_transfer = false;
  std::vector<int> ranks;               // At each seat. Of a transfer: the sender, the receiver.
  std::vector<std::vector<int>> calls;  // Of each seat, into its rank's collectives.
};

struct LaneSeat {
  int lane = 0;
  int seat = 0;
};

class LaneTable {
 public:
  // Where `call` would go under `assignment`. The lane is added if new, with no calls.
  LaneSeat Locate(const Collective& call, const Assignment& assignment, const JobMatch& match);

  std::vector<Lane>& lanes() { return lanes_; }

 private:
  std::vector<Lane> lanes_;
  std::map<std::tuple<int, int, int, int>, int> numbers_;
};

// The lanes of a whole job under the assignments in `match`.
std::vector<Lane> BuildLanes(std::span<const RankComms> ranks, const JobMatch& match);

// Equal for calls that can be one exchange; an all-to-all's sizes take a check of each pair.
std::uint64_t MatchKey(const Collective& call);

}  // namespace et

#endif  // ET_MATCH_LANES_H_
