#ifndef ET_COST_FIGURE_VERSIONS_H_
#define ET_COST_FIGURE_VERSIONS_H_

#include <array>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "et/cost/job_profile.h"

namespace et {

// The figures of a baseline, named as for --tolerance.
inline constexpr auto kFigures =
    std::to_array<std::string_view>({"flops", "bytes_sent", "peak_memory", "operators",
                                     "collectives", "time", "cost", "host_reads"});

// A change to how a figure is worked out. Each figure starts at version 1.
struct FigureRevision {
  std::string_view figure;
  int version = 0;
  // Whether this job's figure may differ from the version before. Null if any job's may.
  bool (*affects)(const JobAnalysis&, std::span<const RankProfile>) = nullptr;
};

std::span<const FigureRevision> FigureRevisions();

// The versions that give one value of a figure. A baseline knows only the one that wrote it.
struct FigureVersion {
  int oldest = 1;
  int newest = 1;

  bool Overlaps(const FigureVersion& other) const {
    return oldest <= other.newest && other.oldest <= newest;
  }
  bool operator==(const FigureVersion&) const = default;
};

using FigureVersions = std::map<std::string, FigureVersion, std::less<>>;

// Those of release 1, whose baselines state none.
FigureVersions FirstVersions();

FigureVersions VersionsOf(const JobAnalysis& job, std::span<const RankProfile> profiles,
                          std::span<const FigureRevision> revisions = FigureRevisions());

}  // namespace et

#endif  // ET_COST_FIGURE_VERSIONS_H_
