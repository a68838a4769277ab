#pragma once

#include "et/comm/diagnosis.h"

namespace et {

// Detects hangs. Each function finds a Standstill, and has a Diagnosis explain it.

// The deadlock that matching calls would reach if the backend buffered nothing.
std::optional<Finding> FindDeadlock(const Exchanges& job);

// The hang that a dry run's ranks would reach if they ran together. Needs logs from notes.
std::optional<Finding> FindHangAhead(const Exchanges& job);

// The hang that a job's notes show. Empty unless calls differ or a rank was stuck in a call.
std::optional<Finding> FindNotedHang(const Exchanges& job);
// The rank to blame if the ranks' notes disagree.
std::optional<OddRank> FindOddRank(const Exchanges& job);

// Adds a finding to `match` if the traces show calls that began and never ended.
void CheckForHang(std::span<const CallLog> ranks, JobMatch& match);

}  // namespace et
