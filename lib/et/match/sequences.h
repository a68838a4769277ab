#ifndef ET_MATCH_SEQUENCES_H_
#define ET_MATCH_SEQUENCES_H_

#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "et/match/job_match.h"

namespace et {

// Calls that are matched by their order: each participant's k-th call meets the others' k-th. A
// group's collectives are one sequence; so are the transfers with one sender, receiver and tag.
struct Sequence {
  int group = 0;
  bool is_transfer = false;
  std::vector<int> ranks;               // The participants. Of transfers: sender, receiver.
  std::vector<std::vector<int>> calls;  // Of each participant, into its rank's collectives.
};

struct SequencePlace {
  int sequence = 0;
  int participant = 0;
};

class SequenceTable {
 public:
  // Where `call` would go under `assignment`. The sequence is added if new, with no calls.
  SequencePlace Locate(const Collective& call, const Assignment& assignment, const JobMatch& match);

  std::vector<Sequence>& sequences() { return sequences_; }

 private:
  std::vector<Sequence> sequences_;
  std::map<std::tuple<int, int, int, int>, int> numbers_;
};

// The sequences of a whole job under the assignments in `match`.
std::vector<Sequence> BuildSequences(std::span<const RankComms> ranks, const JobMatch& match);

// Equal for calls that can be one exchange; an all-to-all's sizes take a check of each pair.
std::uint64_t MatchKey(const Collective& call);
std::vector<std::uint64_t> MatchKeysOfForms(const CallList& calls);

}  // namespace et

#endif  // ET_MATCH_SEQUENCES_H_
