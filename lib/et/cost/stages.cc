#include "et/cost/stages.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace et {

Stages FindStages(const Job& job, const JobMatch& match) {
  std::map<int, std::set<int>> peers;
  std::set<int> first_to_send;
  for (std::size_t index = 0; index < job.ranks.size(); ++index) {
    const CallLog& comms = job.ranks[index].comms;
    bool is_first = true;
    for (std::size_t number = 0; number < match.ranks[index].size(); ++number) {
      const Assignment& assignment = match.ranks[index][number];
      const Collective& call = comms.collectives.FormOf(number);
      if (!IsTransfer(call.kind) || !assignment.peer) continue;
      const int peer = match.MembersOf(assignment).at(*assignment.peer);
      peers[comms.rank].insert(peer);
      peers[peer].insert(comms.rank);
      // In a ring each rank sends before it waits for anything.
      if (std::exchange(is_first, false) &&
          (call.kind == CollectiveKind::kSend ||
           (comms.collectives.WaitedAfter(number) > static_cast<int>(number) + 1 &&
            comms.collectives.BatchOf(number)))) {
        first_to_send.insert(comms.rank);
      }
    }
  }
  if (peers.empty()) return {};
  std::set<int> connected = {peers.begin()->first};
  for (std::vector<int> left = {peers.begin()->first}; !left.empty();) {
    const int rank = left.back();
    left.pop_back();
    for (const int peer : peers[rank]) {
      if (connected.insert(peer).second) left.push_back(peer);
    }
  }
  Stages stages{static_cast<int>(connected.size()),
                !std::ranges::includes(first_to_send, connected)};
  for (const Group& group : match.groups) {
    const std::set members(group.members.begin(), group.members.end());
    stages.is_across.push_back(std::ranges::any_of(members, [&](int member) {
      return std::ranges::any_of(peers[member], [&](int peer) { return members.contains(peer); });
    }));
  }
  return stages;
}

}  // namespace et
