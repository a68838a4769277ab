#pragma once

#include <map>
#include <set>
#include <vector>

#include "et/comm/call_log.h"
#include "et/comm/directory.h"

namespace et {

// Orders the groups that one rank's calls may have used, where their records name none.
class GroupPreference {
 public:
  GroupPreference(const CallLog& rank, GroupDirectory& directory);

  // The likeliest first.
  void Sort(Parallelism parallelism, std::vector<const GroupRanks*>& groups) const;

 private:
  int world_size_;
  std::map<const GroupRanks*, std::set<Parallelism>> named_for_;  // By their descriptions.
  std::set<const GroupRanks*> in_use_;                            // By calls that name them.
  bool replicates_ = false;
};

}  // namespace et
