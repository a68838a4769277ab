#ifndef ET_MATCH_NOTED_HANGS_H_
#define ET_MATCH_NOTED_HANGS_H_

#include <optional>
#include <string>

#include "et/base/finding.h"
#include "et/match/histories.h"

namespace et {

// A rank that went its own way in a job whose ranks otherwise run in step.
struct OddRank {
  Place place;
  std::optional<SourceLocation> source;
  std::string what;  // Starts with "rank N".
};

// For a job whose ranks disagree. In a group of two, only the other groups show who is right.
std::optional<OddRank> FindOddRank(const Histories& job);

// What the job hung on: who is at fault, and what the others wait for. Empty unless calls differ,
// or the notes show a rank standing still in one.
std::optional<Finding> FindNotedHang(const Histories& job);

}  // namespace et

#endif  // ET_MATCH_NOTED_HANGS_H_
