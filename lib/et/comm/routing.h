#ifndef ET_COMM_ROUTING_H_
#define ET_COMM_ROUTING_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "et/base/rule.h"
#include "et/comm/collective.h"

namespace et {

// A rank's place in a group.
struct Seat {
  int position = 0;
  int group_size = 1;
};

struct Misfit {
  Rule rule;
  std::string message;
};

// Why a rank at `seat` cannot have issued `collective`; empty if it can.
std::optional<Misfit> FindMisfit(const Collective& collective, Seat seat);

// Consecutive elements of one of a collective's flattened tensors.
struct Slice {
  std::size_t tensor = 0;
  std::int64_t offset = 0;
  std::int64_t count = 0;

  bool operator==(const Slice&) const = default;
};

// Every collective is members sending each other slices, which a reducing one then combines. This
// one description serves matching, shrinking, emulation, Gloo's fallback and checking results.
// Both require that `collective` fits `seat`. `member` may be the rank itself.
std::vector<Slice> InputsSentTo(const Collective& collective, Seat seat, int member);
std::vector<Slice> OutputsReceivedFrom(const Collective& collective, Seat seat, int member);

// The same as counts alone, in constant time, for an all-to-all in a group of `group_size`.
std::int64_t AllToAllSent(const Collective& collective, int group_size, int member);
std::int64_t AllToAllReceived(const Collective& collective, int group_size, int member);

}  // namespace et

#endif  // ET_COMM_ROUTING_H_
