#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <nlohmann/json_fwd.hpp>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "et/record/device_progress.h"
#include "et/record/job_host.h"
#include "et/record/notes_writer.h"
#include "et/record/operator_notes.h"

namespace et {

// Writes a record to the notes file before each c10d call starts, and for each wait on a call.
class CallNotes {
 public:
  struct Options {
    bool is_dry_run = false;  // Its GPUs are not real, and most of its calls are in no trace.
    // The process keeps totals of its calls. Notes that one rank alone interrupts for another
    // recording go on from those, so that their turns still agree with the other ranks'.
    bool adds_to_totals = true;
    bool begins_at_totals = false;
  };

  CallNotes(NotesWriter& writer, JobHost& host, Options options);
  static std::map<std::string, std::int64_t> CollectiveTotals();
  static void ResetTotals();  // Call when the process joins a job.

  struct Issued {
    std::int64_t call = 0;
    bool is_from_any_source = false;
    bool blocks = false;
    std::optional<c10::Device> gpu;
  };

  // A call of unknown kind or on meta tensors is skipped, and gets nullopt.
  std::optional<Issued> Begin(const c10::FunctionSchema& schema,
                              c10::ArrayRef<c10::IValue> arguments, OperatorNotes::Scope scope);
  void End(const Issued& issued, c10::ArrayRef<c10::IValue> results);
  // Writes the record of a call that a CUDA graph has captured, as the next call. Returns its id.
  std::int64_t Repeat(nlohmann::ordered_json record);
  void RepeatWait(nlohmann::ordered_json record);

  void EndCheckedStep(std::int64_t step, bool is_last);  // See recorder.h.

  // `work` is a c10d::Work, and `after` is the rf_id of the last operator that began. If `work` is
  // null or no recorded call returned it, its call is unknown, so a wait for all calls is written.
  void BeginWait(const void* work, std::uint64_t after, const SourceLocation* forward);
  // Returns the call, if it is known and has not failed.
  std::optional<std::int64_t> EndWait(void* work, std::uint64_t after, bool has_failed);
  // Records that the job took the work's future, or polled the work and found it complete.
  void Release(const void* work, std::uint64_t after);

  // A counter that rises with each call and each wait, so that a stall can be detected.
  std::int64_t progress() const { return progress_; }

  // The call that the GPU is stuck in, if any. Call it only after a stall.
  std::optional<std::int64_t> FindUnfinished() { return device_progress_.FindUnfinished(); }

 private:
  // The records of a dry run's later step, which are written only if no earlier step had the same.
  struct HeldStep {
    std::int64_t first_call = 0;
    std::string records;
    std::string content;  // The records without their counters.
  };

  // These two need `lock_`.
  void WriteCall(const std::string& record, std::string_view content, const std::string& sequence);
  void WriteWait(std::string_view kind, std::int64_t call, std::string_view members);
  void MarkOnDevice(const Issued& issued, bool is_awaited);
  std::optional<Issued> Find(const void* work);
  int DeclareGroup(const std::string& name);

  NotesWriter& writer_;
  JobHost& host_;
  const Options options_;
  std::atomic<std::int64_t> progress_ = 0;
  std::mutex lock_;
  std::int64_t calls_ = 0;
  std::int64_t collectives_ = 0;
  std::map<std::string, int> group_sizes_;
  // The number of calls so far in each sequence: a group's collectives, or its sends or receives
  // with one peer and tag.
  std::map<std::string, std::int64_t> turns_;
  std::unordered_map<const void*, Issued> works_;
  std::optional<HeldStep> held_;
  std::unordered_map<std::string, std::int64_t> first_calls_;  // Of the written steps, by content.
  DeviceProgress device_progress_;
};

}  // namespace et
