#ifndef ET_MATCH_AGREEMENT_H_
#define ET_MATCH_AGREEMENT_H_

#include <span>

#include "et/match/job_match.h"
#include "et/match/sequences.h"

namespace et {

// Adds to the findings of `match` each point in each sequence at which its ranks disagree.
void CheckAgreement(std::span<const RankComms> ranks, std::span<const Sequence> sequences,
                    JobMatch& match);

}  // namespace et

#endif  // ET_MATCH_AGREEMENT_H_
