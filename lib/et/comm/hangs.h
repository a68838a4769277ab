#pragma once

#include "et/comm/diagnosis.h"

namespace et {

// Simulates a backend that buffers nothing, and returns any deadlock. The calls must match.
std::optional<Finding> FindDeadlock(const Exchanges& job);

// Returns the hang that a dry run's ranks would reach if they ran together. Needs logs from notes.
std::optional<Finding> FindHangAhead(const Exchanges& job);

// Returns the hang that the notes show. Empty unless calls differ or a rank was stuck in a call.
std::optional<Finding> FindNotedHang(const Exchanges& job);
// Whether the notes rule out a harmless pause. Either ranks issued different calls, or the same
// ones in another order, and then failed or waited for long; or a rank timed out on a stalled one.
bool IsCertainlyHung(const Exchanges& job);
// Whether ranks issued different calls, and one of them got no further. Gloo may fail on them at
// once.
bool EndsAtDifferentCalls(const Exchanges& job);
// Returns the one rank whose calls, according to the notes, differ from those of all other ranks.
std::optional<OddRank> FindOddRank(const Exchanges& job);

// Adds a finding to `match` if the traces show calls that began and never ended.
void CheckForHang(std::span<const CallLog> ranks, JobMatch& match);

}  // namespace et
