#include "et/job/load.h"

#include <fmt/format.h>

#include "et/base/text.h"
#include "et/builder/build_program.h"
#include "et/paths/job_paths.h"

namespace et {
namespace {

template <typename Reader>
auto ReadWith(const Reader& read, const std::filesystem::path& file, const Limits& limits) {
  const auto source = OpenFile(file);
  return source.ok() ? read(**source, limits) : source.error();
}

// Returns why `notes` cannot be from the same run as the trace, or "" if they can.
std::string WhyFromAnotherRun(const Notes& notes, const Origin& origin) {
  if (notes.keeps_latest) return "they are of the hang mode, which writes no trace";
  if (origin.pid == 0) return "";  // The trace was cut off before its pid.
  if (origin.pid != notes.pid) {
    return fmt::format("process {} wrote them, and process {} the trace", notes.pid, origin.pid);
  }
  const bool began_together = origin.start_ms >= notes.began_ms &&
                              origin.start_ms <= notes.observing_ms.value_or(origin.start_ms);
  return began_together ? "" : "they were begun at another time than the trace";
}

void ReportOtherSteps(const Notes& later, Findings& findings) {
  for (const HeavierStep& step : later.heavier_steps) {
    const std::string work =
        fmt::format("{} calls of layers and matrix products, and the recorded step {}", step.calls,
                    step.recorded_calls);
    if (step.evaluates) {
      findings.Add(
          Rule::kEvaluationLeftOut, std::nullopt,
          fmt::format("step {} evaluates a model, which the recording leaves out: it has {}",
                      step.step, work));
    } else {
      findings.Add({.rule = Rule::kHeavierStep,
                    .message = fmt::format("the recording lacks work that only some steps do: step "
                                           "{} has {}",
                                           step.step, work),
                    .advice = step.steps_to_record == 0
                                  ? "Record the whole run with et_record --skip 0."
                                  : fmt::format("Record a whole round with et_record --steps {}.",
                                                step.steps_to_record)});
    }
  }
  if (later.captured_after) {
    findings.Add({.rule = Rule::kGraphsBeginLater,
                  .message = fmt::format("the job captured a CUDA graph after step {}, so the "
                                         "recorded step may be a warm-up that launches none",
                                         *later.captured_after),
                  .advice = fmt::format("To replay the graph, record with et_record --skip {}.",
                                        *later.captured_after + 1)});
  }
  if (!later.raised_at) return;
  Finding raised{.rule = Rule::kRaisedLater,
                 .message = "the rank raised an exception after its recorded step"};
  if (const SourceLocation* const place = later.FindPlace(*later.raised_at)) raised.source = *place;
  findings.Add(std::move(raised));
}

// Returns nothing if the notes are unreadable or from another run. Faults go to `trace.findings`.
std::optional<Notes> ReadNotesOf(const std::filesystem::path& file, bool lacks_trace,
                                 const Limits& limits, Trace& trace) {
  const auto report = [&](Rule rule, const std::string& what, const char* advice = "") {
    trace.findings.Add(
        {.rule = rule, .message = file.filename().string() + what, .advice = advice});
  };
  Result<Notes> notes = ReadWith(ReadNotes, file, limits);
  const bool needs_no_trace = notes.ok() && (notes->keeps_latest || notes->dry_run.is_untraced ||
                                             (notes->is_dry_run && !notes->has_whole_step));
  if (lacks_trace && !needs_no_trace) report(Rule::kMissingRank, " has no trace beside it");
  if (!notes.ok()) {
    report(Rule::kNotesCutOff, " is ignored: " + notes.error().message);
    return std::nullopt;
  }
  if (const std::string why = lacks_trace ? "" : WhyFromAnotherRun(*notes, trace.origin);
      !why.empty()) {
    report(trace.has_notes ? Rule::kNotesCutOff : Rule::kNotesOfAnotherRun,
           " is ignored, as the notes are of another run: " + why);
    return std::nullopt;
  }
  if (notes->keeps_latest) {
    report(Rule::kNoWholeStep, " holds only the latest collectives");
  } else if (notes->is_closed && notes->has_whole_step && notes->lacks_checked_steps) {
    report(Rule::kNotesCutOff, " is cut off within the steps after the recorded one");
  } else if (notes->is_dry_run && notes->raised_at) {
    report(Rule::kNoWholeStep, " says that the rank failed in one of the steps of --check-steps");
  } else if (lacks_trace && notes->is_dry_run && !notes->has_whole_step) {
    report(Rule::kNoWholeStep, " says that the rank ended before its recorded step");
  } else if (notes->is_closed && !notes->has_whole_step) {
    report(Rule::kNoWholeStep, " says that the job ended within the step");
  } else if (notes->has_failed) {
    report(Rule::kNoWholeStep, " says that the recorder failed within the step",
           "The job's output says why. Remove that cause, and record again.");
  } else if ((!notes->is_closed || !notes->fault.empty()) &&
             (trace.is_whole || notes->dry_run.is_untraced)) {
    report(Rule::kNotesCutOff, " is cut off" + (notes->fault.empty() ? "" : ": " + notes->fault));
  }
  ReportOtherSteps(*notes, trace.findings);
  if (notes->later) ReportOtherSteps(*notes->later, trace.findings);
  for (const std::int64_t parameters : notes->idle_optimizers) {
    report(Rule::kIdleOptimizer,
           fmt::format(" says that an optimizer of {} does not take part in every step",
                       Counted(parameters, "parameter")));
  }
  return *std::move(notes);
}

}  // namespace

Result<std::shared_ptr<const Program>> LoadProgram(const RankPaths& paths,
                                                   const JobOptions& options,
                                                   const ProgressCallback& on_progress) {
  const Limits& limits = options.limits;
  const bool has_only_notes = paths.notes == paths.trace;
  RankRecords records{.trace = has_only_notes
                                   ? Trace{.is_whole = false}
                                   : ReadTrace(paths.trace, on_progress, limits, options.salvages),
                      .resources = paths.resources,
                      .file = paths.name.empty() ? paths.trace.filename().string() : paths.name,
                      .prefers_kineto = options.reads_kineto && options.kineto};
  if (paths.notes) {
    records.notes = ReadNotesOf(*paths.notes, has_only_notes, limits, records.trace);
  } else if (records.trace.has_notes) {
    records.trace.findings.Add(Rule::kNotesCutOff, std::nullopt,
                               "et_record wrote this trace, but its .notes file is not beside it");
  }
  const int rank = options.rank.value_or(paths.rank.value_or(0));
  const bool needs_kineto = records.prefers_kineto && records.trace.is_whole;
  if (options.reads_kineto && records.trace.is_whole) {
    if (const auto file = KinetoTraceOf(paths, rank, options.kineto)) {
      records.kineto = ReadWith(ReadKineto, *file, limits);
      records.kineto_file = file->string();
    }
  }
  const auto program = BuildProgram(
      std::move(records),
      {options.plan.trusts_code, options.plan.modules, limits, options.describes_work});
  if (!needs_kineto || program->times.profiled) return program;
  const std::string& fault = program->times.kineto_fault;
  return UsageError(fmt::format("{} has no Kineto trace of this recording of rank {}{}",
                                options.kineto.value_or("").string(), rank,
                                fault.empty() ? "" : ": " + fault));
}

std::optional<Notes> LoadNotes(const RankPaths& paths, const Limits& limits) {
  if (!paths.notes) return std::nullopt;
  Result<Notes> notes = ReadWith(ReadNotes, *paths.notes, limits);
  return notes.ok() ? std::optional(*std::move(notes)) : std::nullopt;
}

}  // namespace et
