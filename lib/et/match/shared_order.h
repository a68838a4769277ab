#ifndef ET_MATCH_SHARED_ORDER_H_
#define ET_MATCH_SHARED_ORDER_H_

#include <span>
#include <vector>

#include "et/match/sequences.h"

namespace et {

// Each rank's calls, in an order in which it can run them one at a time if a send needs no receive
// to end. It is the order issued, but where calls that are in flight together must change places.
// The job must be runnable.
std::vector<std::vector<int>> FindSharedOrder(std::span<const RankComms> ranks,
                                              std::span<const Sequence> sequences);

}  // namespace et

#endif  // ET_MATCH_SHARED_ORDER_H_
