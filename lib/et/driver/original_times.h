#ifndef ET_DRIVER_ORIGINAL_TIMES_H_
#define ET_DRIVER_ORIGINAL_TIMES_H_

#include <filesystem>
#include <optional>
#include <utility>

#include "et/base/result.h"
#include "et/driver/pace.h"
#include "et/driver/rank_result.h"
#include "et/driver/request.h"
#include "et/plan/plan.h"
#include "et/trace/kineto.h"

namespace et {

// Gives each operator of `timeline` its time by the job's Kineto trace: that of the kernels it
// launched, in a job that launched any. Returns the time of the plan's steps in milliseconds, if
// the trace marks them.
std::optional<double> AddOriginalTimes(const KinetoTimes& times, const Plan& plan,
                                       Timeline& timeline);

// The same from the plan's notes, which hold a CPU job's times. Empty without notes.
std::optional<OriginalTime> AddNotedTimes(const Plan& plan, Timeline& timeline);

// The times of one rank of the job, from its notes or its Kineto trace, whichever knows them best.
class JobTimes {
 public:
  JobTimes(const Plan& plan, std::optional<std::filesystem::path> kineto,
           const ReplayRequest& request)
      : plan_(plan), kineto_(std::move(kineto)), request_(request) {}

  Result<Pace> FindPace() const;
  // The replay has been measured by then, so a Kineto trace that cannot be read is only named.
  std::optional<OriginalTime> Compare(Timeline& timeline, bool ran_on_gpu) const;

 private:
  Result<Pace> ReadPace() const;
  Result<KinetoTimes> ReadKineto() const;

  const Plan& plan_;
  std::optional<std::filesystem::path> kineto_;
  const ReplayRequest& request_;
};

}  // namespace et

#endif  // ET_DRIVER_ORIGINAL_TIMES_H_
