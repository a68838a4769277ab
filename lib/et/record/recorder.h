#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <typeinfo>

#include "et/base/result.h"
#include "et/record/job_host.h"

namespace et {

struct RecorderOptions {
  std::filesystem::path trace;    // As ClaimRank gave it. The notes go beside it.
  std::string header;             // The first record.
  bool notes_only_calls = false;  // Then operators cost nothing.
  bool keeps_latest = false;
  bool saves_integers = false;
  bool anonymizes = false;
  bool restores_earlier = false;  // If the disk runs short. Otherwise et_record sees to that.
};

// The process's one recorder. A fault of its own ends the notes and never reaches the
// job. In a forked child it does nothing.
namespace recorder {

// `host` must outlive the process's threads.
Status Open(const RecorderOptions& options, JobHost& host);
// Starts the trace. `tensors` are the addresses of the TensorImpls that are alive, and `groups` is
// the table of process groups, if there are any.
void Observe(std::span<const std::uintptr_t> tensors, const std::string& groups);
// Ends the trace. Records may still be added.
void StopObserving();
// Returns the fault that ended the notes early, if any.
std::string Close(bool has_whole_step);
// Ends the recording but not its notes, which the next recording goes on with.
void Pause();
// Ends the recording and removes its files.
void Discard();
// Ends the notes with a record of the failure, so that the recording is not certified.
void Fail(const std::string& why);
std::string Fault();

// `work` is the c10d::Work that a Python object holds. Null stands for all calls.
const std::type_info& WorkType();
void BeginWait(void* work);
void EndWait(void* work, bool has_failed);
void Release(void* work);

void NoteEvent(bool waits, std::int64_t event, std::optional<std::int64_t> stream);
// The job is about to read a value that a dry run did not compute or receive.
void NoteUnknownRead();
void NoteCollection(bool starts);
// The calling thread starts or stops compiling, or working for the recorder.
void LeaveOut(bool starts);
// The job's own code starts to be recorded, or has ended.
void NoteEdge();
// Whether the calling thread's operators are recorded now.
bool IsObserved();
// The `op` of the innermost label that the calling thread is in.
std::uint64_t CurrentOp();
void AddRecord(const std::string& record);
std::int64_t Progress();
void NoteIdle(double seconds, const SourceLocation* location);

}  // namespace recorder

}  // namespace et
