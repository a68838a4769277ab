#include "et/replay/rank_replay.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>

#include "et/base/files.h"
#include "et/replay/added_operators.h"
#include "et/replay/recorders.h"

namespace et {
namespace {

class PassRunner {
 public:
  PassRunner(const Plan& plan, const ExecutionContext& context, const ReplayRequest& request,
             Rendezvous& rendezvous, std::span<const Group> groups, int rank)
      : plan_(plan),
        context_(context),
        request_(request),
        rendezvous_(rendezvous),
        groups_(groups),
        rank_(rank),
        executor_(plan, context),
        call_times_(context.calls.size()) {}

  RankResult Run() && {
    const int asked = request_.warmup_iterations + request_.iterations;
    const int passes = asked == 1 ? 1 : asked + 1;
    Result<bool> succeeded = true;
    for (int pass = 0; pass < passes && succeeded.ok() && *succeeded; ++pass) {
      succeeded = RunPass(pass, /*is_last=*/pass + 1 == passes);
      context_.progress.set_share_done(static_cast<double>(pass + 1) / passes);
    }
    RankResult result = executor_.Summarize();
    if (succeeded.ok() && *succeeded) {
      AddMeasurements(result);
      // Wait for all ranks, as closing connections early would fail a peer that is still receiving.
      context_.progress.BeginMeeting("waiting for the other ranks to finish");
      const Status met = rendezvous_.Barrier("finish its last pass");
      if (!met.ok()) succeeded = met.error();
    }
    if (!succeeded.ok()) result.error = succeeded.error();
    result.finished = succeeded.ok() && *succeeded;
    return result;
  }

 private:
  Result<bool> RunPass(int pass, bool is_last) {
    const int timed = pass - request_.warmup_iterations;
    const auto start = std::chrono::steady_clock::now();
    executor_.Prepare();
    if (pass == 0) allocation_ = std::chrono::steady_clock::now() - start;
    PassOptions options;
    if (is_last) {
      options.detail = request_.profiles_memory ? Detail::kStepsAndMemory : Detail::kSteps;
    }
    if (request_.profile && timed == request_.profile->first_pass) {
      profile_.emplace(plan_, context_.device.compute_device().is_cuda());
    }
    context_.progress.BeginMeeting("waiting for the other ranks to start a pass");
    // The first barrier waits longer, as other ranks may be compiling. The parent process or the
    // Watchdog still detects a rank that dies or stalls meanwhile.
    const Status met = rendezvous_.Barrier(
        fmt::format("start pass {}", pass + 1),
        pass == 0 && context_.may_compile ? kLongestCompilation : std::chrono::hours());
    if (!met.ok()) return met.error();
    std::optional<TraceRecording> recording;
    if (request_.record_into && timed == 0) {
      const std::filesystem::path file = ReplayRecordingPath(*request_.record_into, rank_);
      if (!recording.emplace(file).is_on()) {
        return MachineError("cannot write " + file.string());
      }
      if (context_.device.compute_device().is_cuda()) TraceRecording::AddGroups(groups_, rank_);
    }
    if (profile_) {
      profile_->BeginPass(timed);
      options.before_step = [this](const Step& step) { profile_->BeginStep(step); };
    }
    if (!executor_.RunPass(options)) return false;
    if (const Status saved = recording ? recording->Finish() : Ok(); !saved.ok()) {
      return saved.error();
    }
    if (timed >= 0 && timed < request_.iterations) KeepTimes();
    if (const Status saved = EndProfiledPass(timed); !saved.ok()) return saved.error();
    return true;
  }

  void KeepTimes() {
    iteration_ms_.push_back(executor_.times().Milliseconds());
    for (std::size_t call = 0; call < call_times_.size(); ++call) {
      call_times_[call].push_back(executor_.times().TimeOfCall(call));
    }
  }

  Status EndProfiledPass(int timed) {
    if (!profile_ || !request_.profile) return Ok();
    profile_->EndPass();
    const ProfileOptions& options = *request_.profile;
    if (timed + 1 < request_.iterations && timed + 1 - options.first_pass != options.passes) {
      return Ok();
    }
    context_.progress.Begin("saving its profile");
    const std::filesystem::path file = options.folder / fmt::format("rank-{}.pt.json", rank_);
    const Status saved = profile_->Save(file);
    profile_.reset();
    return saved.ok() && options.gzips ? GzipFile(file) : saved;
  }

  void AddMeasurements(RankResult& result) {
    result.times.iteration_ms = std::move(iteration_ms_);
    result.times.timeline = executor_.times().MakeTimeline();
    result.times.allocation_ms = allocation_.count();
    if (call_times_.empty()) return;
    for (const Step& step : plan_.steps) {
      if (step.kind != Step::Kind::kCollective) continue;
      const PreparedComm& call = context_.calls[step.call];
      ReplayedCall& replayed =
          result.times.calls.emplace_back(call.collective, call.membership, call.group);
      for (const NodeIndex label : plan_.program->LabelsAround(step.node)) {
        replayed.labels.emplace_back(plan_.nodes()[label].name);
      }
      replayed.times = std::move(call_times_[step.call]);
    }
  }

  const Plan& plan_;
  const ExecutionContext& context_;
  const ReplayRequest& request_;
  Rendezvous& rendezvous_;
  std::span<const Group> groups_;
  int rank_;
  Executor executor_;
  std::optional<KinetoRecording> profile_;
  std::chrono::duration<double, std::milli> allocation_{};
  std::vector<double> iteration_ms_;
  std::vector<std::vector<CallTime>> call_times_;
};

}  // namespace

RankResult RunPasses(const Plan& plan, const ExecutionContext& context,
                     const ReplayRequest& request, Rendezvous& rendezvous,
                     std::span<const Group> groups, int rank) {
  return PassRunner(plan, context, request, rendezvous, groups, rank).Run();
}

}  // namespace et
