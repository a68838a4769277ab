#ifndef ET_MATCH_GROUP_PREFERENCE_H_
#define ET_MATCH_GROUP_PREFERENCE_H_

#include <map>
#include <set>
#include <vector>

#include "et/match/directory.h"
#include "et/program/rank_comms.h"

namespace et {

// Orders the groups that one rank's calls may have used, where their records name none.
class GroupPreference {
 public:
  GroupPreference(const RankComms& rank, GroupDirectory& directory);

  // The likeliest first.
  void Sort(Parallelism parallelism, std::vector<const GroupRanks*>& groups) const;

 private:
  int world_size_;
  std::map<const GroupRanks*, std::set<Parallelism>> named_for_;  // By their descriptions.
  std::set<const GroupRanks*> in_use_;                            // By calls that name them.
  bool replicates_ = false;
};

}  // namespace et

#endif  // ET_MATCH_GROUP_PREFERENCE_H_
