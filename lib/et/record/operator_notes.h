#pragma once

#include <ATen/record_function.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "et/record/hidden_numbers.h"
#include "et/record/job_host.h"
#include "et/record/notes_writer.h"
#include "et/record/storage_notes.h"

namespace et {

// The arguments of a call that is beginning. The dispatcher's stack may hold other values too.
c10::ArrayRef<const c10::IValue> InputsOfCall(const at::RecordFunction& call);

// The `inputs` record, with the values that the trace loses: exact floats, Python numbers passed as
// tensors, and tensors that decide how much work the operator does. If `hidden` is null, it has
// other integer tensors too. Empty if there is nothing to save.
std::string InputsRecord(const at::RecordFunction& call, HiddenNumbers* hidden, JobHost& host);

// Notes each node's source location, time and inputs. For each RecordFunction callback, call
// `Pause`, write the trace, then call `Begin` or `End`. The time in between counts as overhead.
class OperatorNotes {
 public:
  // The innermost node that is open on a thread.
  struct Scope {
    std::uint64_t op = 0;
    const SourceLocation* forward = nullptr;  // In a backward pass, its forward operator's.
  };

  OperatorNotes(NotesWriter& writer, JobHost& host, HiddenNumbers* hidden);

  void StartClock();
  void Pause(bool ends);  // `ends` is true before End and false before Begin.
  std::unique_ptr<at::ObserverContext> Begin(const at::RecordFunction& call);
  void End(const at::RecordFunction& call, const at::ObserverContext& context);

  // The calling thread starts or stops a garbage collection, whose time is left out of gaps.
  void NoteCollection(bool starts);

  // The calling thread starts or stops work that is not part of the step. It counts as overhead.
  void LeaveOut(bool starts);

  Scope CurrentScope();
  std::uint64_t last_op() const { return last_op_; }
  // The time since StartClock, minus the recorder's overhead and the time spent waiting for a core.
  std::int64_t ElapsedNs();
  // Notes the time at which the recorded part of the job starts or ends.
  void NoteEdge();
  StorageNotes& storages() { return storages_; }

 private:
  struct Thread;
  struct Open;

  Thread& OwnThread();
  void NoteGap(Thread& thread, const CodePosition& next, std::uint64_t previous_op);
  void AddOverhead(Thread& thread, std::int64_t ns);
  // A clock that stands still while the recorder runs.
  std::int64_t HostNs(std::int64_t now_ns) const { return now_ns - began_ns_ - overhead_ns_; }
  void Resume(Thread& thread, bool is_outside_operators);
  const SourceLocation* ForwardOf(const at::RecordFunction& call);

  NotesWriter& writer_;
  JobHost& host_;
  StorageNotes storages_;
  HiddenNumbers* const hidden_;
  const std::int64_t created_ns_;  // Distinguishes this recording from others in the process.
  std::int64_t began_ns_ = 0;
  std::int64_t queued_ns_ = 0;  // QueuedNs() at `began_ns_`.
  // Summed over threads, because the main thread waits while autograd's thread runs backward.
  std::atomic<std::int64_t> overhead_ns_ = 0;
  std::atomic<std::uint64_t> last_op_ = 0;
  std::atomic<bool> has_python_kernels_ = false;
  std::mutex lock_;
  // The locations of forward operators, by thread and autograd sequence number.
  std::map<std::pair<std::uint64_t, std::int64_t>, const SourceLocation*> forwards_;
};

}  // namespace et
