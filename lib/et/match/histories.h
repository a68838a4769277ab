#ifndef ET_MATCH_HISTORIES_H_
#define ET_MATCH_HISTORIES_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "et/base/finding.h"
#include "et/program/call_history.h"

namespace et {

// The call histories of all ranks of a job, with each call in its sequence.
class Histories {
 public:
  struct Call {
    int rank = 0;
    const PastCall* past = nullptr;
  };

  // As in Sequence, but a rank may hold only its latest calls.
  struct Exchanges {
    std::vector<int> ranks;
    bool is_transfer = false;
    std::map<int, std::int64_t> issued;  // By rank.
    std::map<std::int64_t, std::vector<Call>> by_turn;
  };

  explicit Histories(std::span<const CallHistory* const> ranks);

  int size() const { return static_cast<int>(ranks_.size()); }
  const CallHistory& operator[](int rank) const { return *ranks_[rank]; }
  const std::vector<Exchanges>& sequences() const { return sequences_; }
  // Null for a receive whose sender is not known, or a call that does not fit its group.
  const Exchanges* SequenceOf(Call call) const;

  const Collective& SignatureOf(Call call) const;
  std::uint64_t KeyOf(Call call) const;  // Equal for calls that can be one exchange.
  const std::vector<int>& MembersOf(Call call) const;
  const SourceLocation* LocationOf(Call call) const;
  // "all_reduce (sum) of float32[8] on group [0, 2] at train.py:31".
  std::string Describe(Call call) const;

 private:
  struct Placed {
    const std::vector<int>* members = nullptr;
    int sequence = -1;
  };

  std::span<const CallHistory* const> ranks_;
  std::vector<Exchanges> sequences_;
  std::vector<std::vector<Placed>> placed_;  // By rank and signature.
};

// " at train.py:31", or nothing.
std::string AtLocation(const SourceLocation* location);

// MATCH-018.
void CheckModuleOrder(const Histories& job, Findings& findings);

}  // namespace et

#endif  // ET_MATCH_HISTORIES_H_
