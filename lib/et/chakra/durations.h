#ifndef ET_CHAKRA_DURATIONS_H_
#define ET_CHAKRA_DURATIONS_H_

#include <string>
#include <unordered_map>

#include "et/cost/timeline.h"
#include "et/paths/job_paths.h"
#include "et/plan/plan.h"

namespace et::chakra {

// What a rank's operators were measured to take.
struct Durations {
  std::string source;  // Empty if there is no measurement.
  std::unordered_map<NodeId, double> us;
};

Durations DurationsOfReplay(const Timeline& timeline);

// From the rank's Kineto trace, else from its notes.
Durations DurationsOfJob(const Plan& plan, const RankPaths& paths);

}  // namespace et::chakra

#endif  // ET_CHAKRA_DURATIONS_H_
