#ifndef ET_MATCH_DIRECTORY_H_
#define ET_MATCH_DIRECTORY_H_

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "et/base/finding.h"
#include "et/comm/collective.h"

namespace et {

using Members = std::vector<int>;

// What the ranks' tables and records together say about groups. Names are opaque, and one name
// may have different members on different ranks.
class GroupDirectory {
 public:
  // Reports tables that contradict each other. `ranks` may be a part of the job.
  GroupDirectory(std::span<const RankComms> ranks, int world_size, Findings& findings);

  const Members& world() const { return world_; }

  // The members of the group that `rank` names or describes in `call`; empty if that takes
  // inference.
  std::optional<Members> Resolve(int rank, const Collective& call, Findings& findings) const;

  // The groups that `rank` might have used where it names none.
  std::vector<Members> DeclaredGroupsOf(int rank) const;
  // The groups of `rank` if the job is cut into evenly spaced groups of `size`, or of any size.
  std::vector<Members> RegularGroupsOf(int rank, std::optional<int> size) const;

 private:
  void CheckTables(Findings& findings) const;
  const Members* Declared(int rank, const std::string& name) const;
  std::optional<Members> Spaced(const RecordedGroup& group) const;
  void CheckUndeclaredName(int rank, const Collective& call, const Members& members,
                           Findings& findings) const;

  Members world_;
  bool is_whole_job_;
  std::map<int, std::map<std::string, const Members*>> tables_;  // By rank and name.
  std::map<std::string, std::set<Members>> declared_;            // By anyone, by name.
  std::map<std::string, Members> users_;  // The ranks whose calls give each name.
};

}  // namespace et

#endif  // ET_MATCH_DIRECTORY_H_
