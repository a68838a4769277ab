#pragma once

#include <unordered_map>

#include "et/base/finding.h"
#include "et/comm/exchanges.h"

namespace et {

// A job that has stopped, as its files or a simulation show it.
struct Standstill {
  std::map<int, int> waits;  // For each rank that is blocked, its call.
  std::function<bool(CallRef)> has_started = [](CallRef) { return true; };
  // Where the calls' groups are not known: the ranks that all others are taken to wait for.
  std::vector<int> stopped;
};

// A rank that went its own way in a job whose ranks otherwise issue the same calls.
struct OddRank {
  Place place;
  std::optional<SourceLocation> source;
  std::string what;  // Starts with "rank N".
};

// Explains a standstill. Both arguments must outlive it.
class Diagnosis {
 public:
  // Why a call cannot end. Both are empty if nothing stands in its way.
  struct Obstacle {
    std::span<const int> absent;   // The participants that never started it.
    std::optional<CallRef> rival;  // Another participant's call that differs from it.
  };

  Diagnosis(const Exchanges& job, const Standstill& standstill)
      : job_(job), standstill_(standstill) {}

  Obstacle Examine(CallRef call);
  // The first call that has a rival. Only notes are searched: CheckAgreement compares traces.
  std::optional<CallRef> FindDisagreement();
  // It needs notes. In a group of two, only the other groups show who is right.
  std::optional<OddRank> FindOddRank() const;

  // Who is at fault, and what the other ranks wait for.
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
