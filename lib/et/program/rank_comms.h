#ifndef ET_PROGRAM_RANK_COMMS_H_
#define ET_PROGRAM_RANK_COMMS_H_

#include <optional>
#include <vector>

#include "et/program/call_list.h"
#include "et/program/collective.h"

namespace et {

// All that other ranks need to know about one rank's communication.
struct RankComms {
  int rank = 0;
  std::vector<DeclaredGroup> groups;
  CallList collectives;
};

// The same while it is being put together or changed.
struct UnpackedComms {
  int rank = 0;
  std::vector<DeclaredGroup> groups;
  std::vector<Collective> collectives;

  RankComms Pack() const { return {rank, groups, collectives}; }
};

// The fewest ranks that the job can have had, by this rank's records.
int LeastWorldSize(const RankComms& comms);
// The number of ranks, where a record gives it outright.
std::optional<int> RecordedWorldSize(const RankComms& comms);
// The rank that wrote the records, where they show it.
std::optional<int> RecordedRank(const RankComms& comms);

}  // namespace et

#endif  // ET_PROGRAM_RANK_COMMS_H_
