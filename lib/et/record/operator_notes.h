#pragma once

#include <ATen/record_function.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "et/record/hidden_numbers.h"
#include "et/record/job_host.h"
#include "et/record/notes_writer.h"
#include "et/record/storage_notes.h"

namespace et {

// Notes each node's place, time and inputs. The trace is written between `Pause` and each of
// `Begin` and `End`, so that its time can be left out.
class OperatorNotes {
 public:
  // What a thread is in.
  struct Scope {
    std::uint64_t op = 0;
    const SourceLocation* forward = nullptr;  // Within a backward function.
  };

  OperatorNotes(NotesWriter& writer, JobHost& host, HiddenNumbers* hidden);

  void StartClock();
  void Pause(bool ends);
  std::unique_ptr<at::ObserverContext> Begin(const at::RecordFunction& call);
  void End(const at::RecordFunction& call, const at::ObserverContext& context);

  // The calling thread starts or stops collecting garbage, which is no work of the model's.
  void NoteCollection(bool starts);

  // The same for time that is no part of the step at all.
  void LeaveOut(bool starts);

  Scope CurrentScope();
  std::uint64_t last_op() const { return last_op_; }
  // Since the recording began, less the cost of recording and the time with no core.
  std::int64_t ElapsedNs();
  // The job's own code starts or stops here.
  void NoteEdge();
  StorageNotes& storages() { return storages_; }

 private:
  struct Thread;
  struct Open;

  Thread& OwnThread();
  void NoteGap(Thread& thread, const CodePosition& next, std::uint64_t previous_op);
  void AddOverhead(Thread& thread, std::int64_t ns);
  std::int64_t HostNs(std::int64_t now_ns) const { return now_ns - began_ns_ - overhead_ns_; }
  void Resume(Thread& thread, bool is_outside_operators);
  const SourceLocation* ForwardOf(const at::RecordFunction& call);

  NotesWriter& writer_;
  JobHost& host_;
  StorageNotes storages_;
  HiddenNumbers* const hidden_;
  const std::int64_t made_ns_;  // It tells this recording from the process's others.
  std::int64_t began_ns_ = 0;
  std::int64_t queued_ns_ = 0;  // By then.
  // Of all threads, since one waits for the other where a backward pass has its own.
  std::atomic<std::int64_t> overhead_ns_ = 0;
  std::atomic<std::uint64_t> last_op_ = 0;
  std::atomic<bool> has_python_kernels_ = false;
  std::mutex lock_;
  // By thread and autograd's sequence number.
  std::map<std::pair<std::uint64_t, std::int64_t>, const SourceLocation*> forwards_;
};

}  // namespace et
