#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "et/record/job_host.h"
#include "et/record/notes_writer.h"
#include "et/record/operator_notes.h"

namespace et {

// Notes each c10d call before it starts, and the job's waits for it.
class CallNotes {
 public:
  CallNotes(NotesWriter& writer, JobHost& host) : writer_(writer), host_(host) {}

  // Returns the call's id, or nothing for a call that sends no data.
  std::optional<std::int64_t> Begin(const c10::FunctionSchema& schema,
                                    c10::ArrayRef<c10::IValue> arguments,
                                    OperatorNotes::Scope scope);
  void End(std::int64_t call, c10::ArrayRef<c10::IValue> results);

  // `work` is a c10d::Work. Null, or one that no call returned, may stand for any call.
  void BeginWait(const void* work, std::uint64_t after, const SourceLocation* forward);
  void EndWait(void* work, std::uint64_t after, bool has_failed);
  void Release(const void* work, std::uint64_t after);

  // It rises with each call and wait.
  std::int64_t progress() const { return progress_; }

 private:
  struct Issued {
    std::int64_t call = 0;
    bool is_from_any_source = false;
  };

  std::optional<Issued> Find(const void* work);
  int DeclareGroup(const std::string& name);

  NotesWriter& writer_;
  JobHost& host_;
  std::atomic<std::int64_t> progress_ = 0;
  std::mutex lock_;
  std::int64_t calls_ = 0;
  std::int64_t collectives_ = 0;
  std::int64_t last_from_any_source_ = -1;
  std::map<std::string, int> group_sizes_;
  std::map<std::string, std::int64_t> turns_;  // By sequence.
  std::unordered_map<const void*, Issued> works_;
};

}  // namespace et
