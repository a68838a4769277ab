#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "et/base/rule.h"
#include "et/comm/collective.h"

namespace et {

struct Group {
  std::vector<int> members;  // Global ranks, in the group's own order.
  std::string name;          // Set only where it tells apart groups with the same members.
};

// A rank's place in a group.
struct Membership {
  int position = 0;
  int group_size = 1;
};

struct Misfit {
  Rule rule;
  std::string message;
};

// Why a rank with this `membership` cannot have issued `collective`; empty if it can.
std::optional<Misfit> FindMisfit(const Collective& collective, Membership membership);

// Consecutive elements of one of a collective's flattened tensors.
struct Slice {
  std::size_t tensor = 0;
  std::int64_t offset = 0;
  std::int64_t count = 0;

  bool operator==(const Slice&) const = default;
};

// Every collective is members sending each other slices, which a reducing one then combines. This
// one description serves matching, shrinking, emulation, Gloo's fallback and checking results.
// Both require that `collective` fits `membership`. `member` may be the rank itself.
std::vector<Slice> InputsSentTo(const Collective& collective, Membership membership, int member);
std::vector<Slice> OutputsReceivedFrom(const Collective& collective, Membership membership,
                                       int member);

// For a call whose two sides hold a count for each member: if its kind takes split sizes, makes
// those of them.
void SetSplitsFromLists(Collective& call);

// The counts of those slices alone, in constant time, for an all-to-all in a group of `group_size`.
std::int64_t AllToAllSent(const Collective& collective, int group_size, int member);
std::int64_t AllToAllReceived(const Collective& collective, int group_size, int member);

}  // namespace et
