#include "et/replay/prep_comms.h"

namespace et {
namespace {

PreparedComm Prepare(const Collective& collective, const Assignment& assignment) {
  PreparedComm call{.collective = collective,
                    .group = assignment.group,
                    .seat = assignment.seat,
                    .reduction = collective.reduction.value_or(Reduction::kSum),
                    .description = ToText(collective)};
  // Naming the sender keeps a receive from any source from taking another one's message.
  call.collective.peer = assignment.peer;
  for (int member = 0; IsAllToAll(collective.kind) && member < call.seat.group_size; ++member) {
    call.send_counts.push_back(AllToAllSent(collective, call.seat.group_size, member));
    call.receive_counts.push_back(AllToAllReceived(collective, call.seat.group_size, member));
  }
  return call;
}

}  // namespace

PreparedComms PrepComms(std::span<const Collective> collectives, const JobMatch& match,
                        std::size_t index) {
  PreparedComms prepared{.groups = std::vector<Group>(match.groups.size())};
  for (const std::vector<Assignment>& rank : match.ranks) {
    for (const Assignment& call : rank) {
      if (prepared.groups[call.group].members.empty()) {
        prepared.groups[call.group] = match.groups[call.group];
      }
    }
  }
  for (std::size_t call = 0; call < match.ranks[index].size(); ++call) {
    prepared.calls.push_back(Prepare(collectives[call], match.ranks[index][call]));
  }
  return prepared;
}

}  // namespace et
