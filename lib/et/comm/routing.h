#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "et/base/rule.h"
#include "et/comm/collective.h"

namespace et {

struct Group {
  std::vector<int> members;  // Global ranks, ordered by their rank within the group.
  std::string name;          // Set only if it is needed to tell apart groups with the same members.
};

struct Membership {
  int position = 0;  // The rank within the group.
  int group_size = 1;
};

struct Misfit {
  Rule rule;
  std::string message;
};

// Explains why a rank with this `membership` cannot have issued `collective`. Empty if it can.
std::optional<Misfit> FindMisfit(const Collective& collective, Membership membership);

// Consecutive elements of one of a collective's flattened tensors.
struct Slice {
  std::size_t tensor = 0;
  std::int64_t offset = 0;
  std::int64_t count = 0;

  bool operator==(const Slice&) const = default;
};

// These return the slices that a rank sends to or receives from `member`, which may be itself.
// `collective` must pass FindMisfit. Every collective is modeled as such slices, which a reduction
// then combines. Matching, shrinking, emulation, Gloo's fallback and result checks share the model.
std::vector<Slice> InputsSentTo(const Collective& collective, Membership membership, int member);
std::vector<Slice> OutputsReceivedFrom(const Collective& collective, Membership membership,
                                       int member);

// For all_to_all_single, turns in_numel and out_numel that hold one count per member into split
// sizes and totals. Other kinds of call are left unchanged.
void SetSplitsFromLists(Collective& call);

// How many elements an all-to-all sends to or receives from `member`. Takes constant time.
std::int64_t AllToAllSent(const Collective& collective, int group_size, int member);
std::int64_t AllToAllReceived(const Collective& collective, int group_size, int member);

}  // namespace et
