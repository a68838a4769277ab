#include "et/chakra/durations.h"

#include "et/cost/job_profile.h"
#include "et/driver/original_times.h"

namespace et::chakra {

Durations DurationsOfReplay(const Timeline& timeline) {
  Durations durations{"a replay on this machine"};
  for (const Span& span : timeline) {
    if (span.kind == Span::Kind::kOperator) durations.us[span.node] = span.duration_us;
  }
  return durations;
}

Durations DurationsOfJob(const Plan& plan, const RankPaths& paths) {
  if (std::optional<KinetoTimes> times = ReadOwnKineto(paths, plan.trace());
      times && !times->work_us.empty()) {
    return {"the job's Kineto trace", std::move(times->work_us)};
  }
  Timeline timeline;
  for (const Step& step : plan.steps) timeline.push_back({.node = plan.NodeOf(step).id});
  AddNotedTimes(plan, timeline);
  Durations durations;
  for (const Span& span : timeline) {
    if (span.original_us) durations.us[span.node] = *span.original_us;
  }
  if (!durations.us.empty()) durations.source = "the recorder's notes";
  return durations;
}

}  // namespace et::chakra
