#pragma once

#include <unordered_map>

#include "et/base/finding.h"
#include "et/comm/exchanges.h"

namespace et {

// A job in which no rank can go on, as found in its files or by a simulation.
struct Standstill {
  std::map<int, int> waits;  // Maps each blocked rank to the index of the call that it waits in.
  std::function<bool(CallRef)> has_started = [](CallRef) { return true; };
  // If the calls' groups are unknown, every blocked rank is assumed to wait for these ranks.
  std::vector<int> stopped;
};

// The one rank that diverged, in a job whose other ranks issue the same calls.
struct OddRank {
  Place place;
  std::optional<SourceLocation> source;
  std::string what;  // Starts with "rank N".
};

// Explains a standstill. The constructor's arguments must outlive this object.
class Diagnosis {
 public:
  // Why a call cannot end. Both fields are empty if nothing blocks it.
  struct Obstacle {
    std::span<const int> absent;      // The participants that never started it.
    std::optional<CallRef> mismatch;  // Another participant's call that differs from it.
  };

  Diagnosis(const Exchanges& job, const Standstill& standstill)
      : job_(job), standstill_(standstill) {}

  Obstacle Examine(CallRef call);
  // The first call that differs from another participant's. Only logs from notes are searched,
  // because CheckAgreement compares the traces.
  std::optional<CallRef> FindDisagreement();
  // Needs logs from notes. If two members of a pair differ, the other groups show which is right.
  std::optional<OddRank> FindOddRank() const;

  // Says which rank is at fault, and what the other ranks wait for.
  Finding Explain();

 private:
  struct Attendance {
    std::vector<int> absent;
    std::vector<CallRef> present;
  };

  Attendance TakeAttendance(int exchange) const;
  OddRank DescribeStop(int rank) const;
  std::vector<int> FindShortestCycle();
  std::string DescribeWait(CallRef call, std::span<const int> absent) const;
  std::string DescribeWaits(std::optional<int> culprit);
  Obstacle ObstacleOf(int rank) { return Examine({rank, standstill_.waits.at(rank)}); }

  const Exchanges& job_;
  const Standstill& standstill_;
  std::unordered_map<int, Attendance> attendances_;  // By exchange.
};

}  // namespace et
