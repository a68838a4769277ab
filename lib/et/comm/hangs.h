#pragma once

#include "et/comm/diagnosis.h"

namespace et {

// The ways to learn that a job hangs. Each finds a Standstill, which a Diagnosis explains.

// Whether calls that agree would deadlock if no backend buffered anything.
std::optional<Finding> FindDeadlock(const Exchanges& job);

// Where the ranks of a dry run would hang if they ran together. It needs logs from notes.
std::optional<Finding> FindHangAhead(const Exchanges& job);

// What a job with notes hung on. Empty unless calls differ, or a rank stood still in one.
std::optional<Finding> FindNotedHang(const Exchanges& job);
// The rank to blame in such a job, if its ranks disagree.
std::optional<OddRank> FindOddRank(const Exchanges& job);

// Adds to `match` what traces show of calls that began and never ended.
void CheckForHang(std::span<const CallLog> ranks, JobMatch& match);

}  // namespace et
