#pragma once

#include <memory>

#include "et/base/source_location.h"
#include "et/comm/collective.h"

namespace et {

// A rank's calls in the order issued, small enough for a job of thousands of ranks. A rank repeats
// a few forms: calls that differ only in their node, wait and batch. Each form is stored once.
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
  // There is no move, which would leave the spans behind without their storage.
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

  // These copy the call's form, so loops over a whole job use the accessors below.
  Collective operator[](std::size_t call) const;
  Collective back() const { return (*this)[size() - 1]; }
  std::vector<Collective> ToVector() const;

  // In the order of their first calls. A form has no node, wait or batch.
  std::span<const Collective> forms() const { return forms_; }
  int FormNumberOf(std::size_t call) const { return entries_[call].form; }
  const Collective& FormOf(std::size_t call) const { return forms_[entries_[call].form]; }
  NodeId NodeOf(std::size_t call) const { return entries_[call].node; }
  int WaitedAfter(std::size_t call) const { return entries_[call].waited_after; }
  std::optional<int> BatchOf(std::size_t call) const { return entries_[call].batch; }

  // Replaces the list by one in which `edit` has changed each call.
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

  // Copies of a list share these.
  std::shared_ptr<const std::vector<Collective>> form_storage_;
  std::shared_ptr<const std::vector<Entry>> entry_storage_;
  std::span<const Collective> forms_;
  std::span<const Entry> entries_;
};

// What the recorder noted about a call, and no trace holds.
struct NotedCall {
  int place = -1;  // This and the next index CallNotes::places.
  int wait_place = -1;
  std::int64_t turn = 0;     // Its position in its sequence. The hang mode drops old calls.
  std::int64_t number = -1;  // Its position among the rank's collectives that have other members.
  bool has_failed = false;
  bool is_in_forward = false;
};

// Where a rank's calls were made, and what the rank was doing when its notes ended.
struct LogNotes {
  int world_size = 1;
  std::vector<NotedCall> calls;  // One for each call of the log.
  std::vector<SourceLocation> places;
  bool is_closed = false;  // The recorder ended the notes, so the rank was not killed.
  bool has_whole_step = false;
  bool has_exited = false;
  double idle_s = 0;  // Since the last call or wait.
  int idle_place = -1;
  double usual_idle_s = 0;  // The longest pause at that place after which the rank went on.

  const SourceLocation* FindPlace(int place) const { return place >= 0 ? &places[place] : nullptr; }
};

// One rank's communication: all that the other ranks need to know about it.
struct CallLog {
  int rank = 0;
  std::vector<DeclaredGroup> groups;
  CallList collectives;
  // Only in a log that was read from the notes. There, a call that the trace lacks has node 0.
  std::optional<LogNotes> notes;
  bool is_left_out = false;  // The rank was not recorded, so no other rank waits for it.
};

// A log while it is being put together or changed.
struct UnpackedLog {
  int rank = 0;
  std::vector<DeclaredGroup> groups;
  std::vector<Collective> collectives;

  CallLog Pack() const { return {rank, groups, collectives}; }
};

// The fewest ranks that the job can have had, by this rank's records.
int LeastWorldSize(const CallLog& comms);
// The number of ranks, where a record states it.
std::optional<int> RecordedWorldSize(const CallLog& comms);
// The rank that wrote the records, where they show it.
std::optional<int> RecordedRank(const CallLog& comms);

}  // namespace et
