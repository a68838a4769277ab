#include "et/cost/estimate.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "et/match/sequences.h"

namespace et {
namespace {

// One collective as all its members see it, or a send with its receive.
struct Meeting {
  int missing = 0;  // Launches.
  int sequence = 0;
  double ready_us = 0;  // When the last of them came.
  double duration_us = 0;
  std::optional<double> end_us;
  std::vector<std::size_t> waiters;
};

struct RankClock {
  std::size_t step = 0;
  double host_us = 0;
  double device_us = 0;
  std::vector<int> meetings;  // For each call.
  std::vector<double> exposed_us;
};

class Simulation {
 public:
  Simulation(const JobAnalysis& job, const JobMatch& match, std::span<const RankProfile> profiles,
             const Machine& machine, bool draws)
      : job_(job),
        match_(match),
        profiles_(profiles),
        machine_(machine),
        draws_(draws),
        clocks_(job.ranks.size()),
        estimate_{.machine = machine.name,
                  .ranks = std::vector<RankEstimate>(job.ranks.size()),
                  .groups = std::vector<GroupEstimate>(match.groups.size())} {}

  Result<Estimate> Run() && {
    if (const Status arranged = ArrangeMeetings(); !arranged.ok()) return arranged.error();
    for (std::size_t rank = 0; rank < clocks_.size(); ++rank) ready_.push_back(rank);
    AdvanceAll();
    // A root need not wait for all its members, so a job may have gone on where this stands still.
    for (std::size_t rank = 0; rank < clocks_.size(); ++rank) {
      while (clocks_[rank].step < StepsOf(rank).size()) {
        Start(meetings_[clocks_[rank].meetings[StepsOf(rank)[clocks_[rank].step].subject]]);
        AdvanceAll();
      }
    }
    for (const RankClock& clock : clocks_) {
      estimate_.step_us = std::max({estimate_.step_us, clock.host_us, clock.device_us});
    }
    for (std::size_t rank = 0; rank < clocks_.size(); ++rank) Finish(rank);
    return std::move(estimate_);
  }

 private:
  const std::vector<ScheduledStep>& StepsOf(std::size_t rank) const {
    return profiles_[rank].schedule->steps;
  }
  const Collective& CallOf(std::size_t rank, int call) const {
    return job_.ranks[rank].comms.collectives.FormOf(call);
  }

  Status ArrangeMeetings() {
    SequenceTable table;
    std::vector<std::vector<int>> meetings_of;  // Each sequence.
    std::vector<NodeSpread> spreads;
    for (std::size_t rank = 0; rank < clocks_.size(); ++rank) {
      RankClock& clock = clocks_[rank];
      for (int call = 0; call < std::ssize(match_.ranks[rank]); ++call) {
        const Assignment& assignment = match_.ranks[rank][call];
        const auto [number, participant] = table.Locate(CallOf(rank, call), assignment, match_);
        Sequence& sequence = table.sequences()[number];
        if (number == std::ssize(meetings_of)) {
          meetings_of.emplace_back();
          spreads.push_back(PlaceOnNodes(sequence.ranks, machine_.figures));
        }
        const std::size_t turn = sequence.calls[participant].size();
        sequence.calls[participant].push_back(call);
        if (turn == meetings_of[number].size()) {
          meetings_of[number].push_back(static_cast<int>(meetings_.size()));
          meetings_.push_back({.sequence = number});
        }
        const Result<double> us = CollectiveUs(CallOf(rank, call), assignment.membership,
                                               spreads[number], machine_.figures);
        if (!us.ok()) return us.error();
        Meeting& meeting = meetings_[clock.meetings.emplace_back(meetings_of[number][turn])];
        meeting.duration_us = std::max(meeting.duration_us, *us);
        if (Joins(rank, call)) ++meeting.missing;
      }
      clock.exposed_us.resize(clock.meetings.size());
    }
    free_us_.resize(meetings_of.size());
    return Ok();
  }

  // A send does not wait for its receive.
  bool Joins(std::size_t rank, int call) const {
    const CollectiveKind kind = CallOf(rank, call).kind;
    return job_.is_partial || !IsTransfer(kind) || kind == CollectiveKind::kSend;
  }

  void Start(Meeting& meeting) {
    double& free_us = free_us_[meeting.sequence];
    meeting.end_us = free_us = std::max(meeting.ready_us, free_us) + meeting.duration_us;
    for (const std::size_t rank : std::exchange(meeting.waiters, {})) ready_.push_back(rank);
  }

  void AdvanceAll() {
    while (!ready_.empty()) {
      const std::size_t rank = ready_.back();
      ready_.pop_back();
      RankClock& clock = clocks_[rank];
      for (; clock.step < StepsOf(rank).size(); ++clock.step) {
        const ScheduledStep& step = StepsOf(rank)[clock.step];
        if (step.kind == Step::Kind::kOperator) Compute(rank, step);
        if (step.kind == Step::Kind::kCollective) Launch(rank, step.subject);
        if (step.kind == Step::Kind::kWait && !Wait(rank, step.subject)) break;
        if (!machine_.is_gpu || step.waits_for_device) {
          clock.host_us = std::max(clock.host_us, clock.device_us);
        }
      }
    }
  }

  void Draw(std::size_t rank, Span::Kind kind, std::string_view name, double start_us, double us) {
    if (draws_ && us > 0) {
      estimate_.ranks[rank].timeline.push_back({kind, 0, std::string(name), start_us, us});
    }
  }

  void SpendOnHost(std::size_t rank, double us) {
    RankClock& clock = clocks_[rank];
    clock.host_us += us;
    estimate_.ranks[rank].launch_us += std::max(clock.host_us - clock.device_us, 0.0);
    clock.device_us = std::max(clock.device_us, clock.host_us);
  }

  void Compute(std::size_t rank, const ScheduledStep& step) {
    SpendOnHost(rank, step.host_us);
    Draw(rank, Span::Kind::kOperator, profiles_[rank].schedule->names[step.subject],
         clocks_[rank].device_us, step.device_us);
    clocks_[rank].device_us += step.device_us;
    estimate_.ranks[rank].compute_us += step.device_us;
  }

  void Launch(std::size_t rank, int call) {
    RankClock& clock = clocks_[rank];
    Meeting& meeting = meetings_[clock.meetings[call]];
    SpendOnHost(rank, machine_.figures.launch_us);
    if (Joins(rank, call) && !meeting.end_us) {
      meeting.ready_us = std::max(meeting.ready_us, clock.device_us);
      if (--meeting.missing == 0) Start(meeting);
    }
    // What cannot overlap is taken from the compute that follows.
    const double taken_us = (1 - machine_.figures.overlap) * meeting.duration_us;
    Draw(rank, Span::Kind::kExposed, ToString(CallOf(rank, call).kind), clock.device_us, taken_us);
    clock.exposed_us[call] += taken_us;
    clock.device_us += taken_us;
  }

  bool Wait(std::size_t rank, int call) {
    RankClock& clock = clocks_[rank];
    Meeting& meeting = meetings_[clock.meetings[call]];
    if (!meeting.end_us) {
      meeting.waiters.push_back(rank);
      return false;
    }
    const double waited_us = std::max(*meeting.end_us - clock.device_us, 0.0);
    // Of the time before the others came, the part that Launch took in advance is no exposure.
    const double idle_us = std::min(
        std::max(meeting.ready_us - clock.device_us + clock.exposed_us[call], 0.0), waited_us);
    RankEstimate& own = estimate_.ranks[rank];
    (IsTransfer(CallOf(rank, call).kind) ? own.bubble_us : own.late_us) += idle_us;
    Draw(rank, Span::Kind::kExposed, ToString(CallOf(rank, call).kind), clock.device_us, waited_us);
    clock.exposed_us[call] += waited_us - idle_us;
    clock.device_us += waited_us;
    return true;
  }

  void Finish(std::size_t rank) {
    const RankClock& clock = clocks_[rank];
    RankEstimate& own = estimate_.ranks[rank];
    bool is_a_stage = false;
    for (int call = 0; call < std::ssize(clock.meetings); ++call) {
      const Meeting& meeting = meetings_[clock.meetings[call]];
      const Assignment& assignment = match_.ranks[rank][call];
      const double hidden_us = std::max(meeting.duration_us - clock.exposed_us[call], 0.0);
      const double members = job_.is_partial ? 1 : assignment.membership.group_size;
      own.exposed_us += clock.exposed_us[call];
      own.hidden_us += hidden_us;
      estimate_.groups[assignment.group].exposed_us += clock.exposed_us[call] / members;
      estimate_.groups[assignment.group].hidden_us += hidden_us / members;
      is_a_stage = is_a_stage || IsTransfer(CallOf(rank, call).kind);
      Draw(rank, Span::Kind::kCollective, ToString(CallOf(rank, call).kind),
           meeting.end_us.value_or(0) - meeting.duration_us, meeting.duration_us);
    }
    own.step_us = estimate_.step_us;
    (is_a_stage ? own.bubble_us : own.late_us) += own.step_us - clock.device_us;
    own.timeline = Coarsen(std::move(own.timeline));
  }

  const JobAnalysis& job_;
  const JobMatch& match_;
  std::span<const RankProfile> profiles_;
  const Machine& machine_;
  bool draws_;
  std::vector<RankClock> clocks_;
  std::vector<Meeting> meetings_;
  std::vector<double> free_us_;  // When each sequence's latest call ends.
  std::vector<std::size_t> ready_;
  Estimate estimate_;
};

}  // namespace

Result<Estimate> EstimateJob(const JobAnalysis& job, std::span<const RankProfile> profiles,
                             const Machine& machine, bool draws_timelines) {
  if (!job.match) return TraceError("the ranks do not agree, so the job has no estimate");
  return Simulation(job, *job.match, profiles, machine, draws_timelines).Run();
}

}  // namespace et
