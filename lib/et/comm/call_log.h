#pragma once

#include <memory>

#include "et/base/finding.h"
#include "et/comm/collective.h"
#include "et/trace/notes.h"

namespace et {

// A rank's calls in the order issued, stored compactly for jobs with thousands of ranks. A "form"
// is a Collective with `node`, `waited_after` and `batch` cleared. Most calls repeat an earlier
// form, so each distinct form is stored once.
class CallList {
 public:
  class Iterator {
   public:
    using value_type = Collective;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const CallList* list, std::size_t call) : list_(list), call_(call) {}

    Collective operator*() const { return (*list_)[call_]; }
    Iterator& operator++() {
      ++call_;
      return *this;
    }
    Iterator operator++(int) { return {list_, call_++}; }
    bool operator==(const Iterator&) const = default;

   private:
    const CallList* list_ = nullptr;
    std::size_t call_ = 0;
  };

  CallList() = default;
  // Moving is disabled, as it would leave the source's spans pointing to storage it does not own.
  CallList(const CallList&) = default;
  CallList& operator=(const CallList&) = default;
  ~CallList() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): it is the same list.
  CallList(const std::vector<Collective>& calls);
  CallList(std::initializer_list<Collective> calls) : CallList(std::vector(calls)) {}

  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

  // These return copies, which is slow. Loops over a whole job should use the accessors below.
  Collective operator[](std::size_t call) const;
  Collective back() const { return (*this)[size() - 1]; }
  std::vector<Collective> ToVector() const;

  // The distinct forms, in order of first use.
  std::span<const Collective> forms() const { return forms_; }
  int FormNumberOf(std::size_t call) const { return entries_[call].form; }
  const Collective& FormOf(std::size_t call) const { return forms_[entries_[call].form]; }
  NodeId NodeOf(std::size_t call) const { return entries_[call].node; }
  int WaitedAfter(std::size_t call) const { return entries_[call].waited_after; }
  std::optional<int> BatchOf(std::size_t call) const { return entries_[call].batch; }

  // Applies `edit` to each call. Copies of this list do not change.
  template <typename Editor>
  void EditEach(const Editor& edit) {
    std::vector<Collective> calls = ToVector();
    for (Collective& call : calls) edit(call);
    *this = calls;
  }

 private:
  struct Entry {
    NodeId node = 0;
    int form = 0;
    int waited_after = 0;
    std::optional<int> batch;
  };

  // Copies of a list share its storage.
  std::shared_ptr<const std::vector<Collective>> form_storage_;
  std::shared_ptr<const std::vector<Entry>> entry_storage_;
  std::span<const Collective> forms_;
  std::span<const Entry> entries_;
};

// What the recorder's notes say about a call, beyond what the trace holds.
struct NotedCall {
  int place = -1;  // `place` and `wait_place` index LogNotes::places; -1 if unknown.
  int wait_place = -1;
  std::int64_t turn = 0;     // Index in its Sequence. Stored because hang mode drops old calls.
  std::int64_t number = -1;  // Index among the rank's collectives on groups of 2 or more ranks.
  bool has_failed = false;
  bool is_in_forward = false;
  bool has_wait = false;
  std::int64_t checked_step = 0;  // The later step of a dry run that issued it, or 0.
};

// The source locations of a rank's calls, and what the rank was doing when its notes ended.
struct LogNotes {
  int world_size = 1;
  std::vector<NotedCall> calls;  // One for each call of the log.
  std::vector<SourceLocation> places;
  std::vector<CheckedStep> checked_steps;  // With indices of calls, until UnrollCheckedSteps.
  bool is_closed = false;  // The recorder closed the notes, so the rank was not killed.
  bool has_whole_step = false;
  bool has_exited = false;
  double idle_s = 0;  // Time from the last call or wait to the end of the notes.
  int idle_place = -1;
  double usual_idle_s = 0;  // The longest earlier pause at idle_place from which the rank resumed.

  const SourceLocation* FindPlace(int place) const { return place >= 0 ? &places[place] : nullptr; }
};

// One rank's process groups and calls: all that is needed to match it with the other ranks.
struct CallLog {
  int rank = 0;
  std::vector<DeclaredGroup> groups;
  CallList collectives;
  // Set only if the log was read from the notes. A call that is not in the trace then has node 0.
  std::optional<LogNotes> notes;
  bool is_left_out = false;  // The rank was not recorded, so no other rank waits for it.
};

// A CallLog whose calls can be added or changed one at a time.
struct UnpackedLog {
  int rank = 0;
  std::vector<DeclaredGroup> groups;
  std::vector<Collective> collectives;

  CallLog Pack() const { return {rank, groups, collectives}; }
};

// The smallest world size that is consistent with this rank's groups and calls.
int LeastWorldSize(const CallLog& comms);
// The world size, if the rank's group table or a call on the default group states it.
std::optional<int> RecordedWorldSize(const CallLog& comms);
// The global rank that this log belongs to, if its calls or its group table determine it.
std::optional<int> RecordedRank(const CallLog& comms);

}  // namespace et
