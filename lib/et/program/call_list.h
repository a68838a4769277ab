#ifndef ET_PROGRAM_CALL_LIST_H_
#define ET_PROGRAM_CALL_LIST_H_

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "et/program/collective.h"

namespace et {

// A rank's calls, in the order issued, kept small enough for a job of thousands of ranks. A rank
// repeats a few forms: calls that differ only in their node, their wait and their batch. Each form
// is held once, and copies of a list share everything.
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

  // A whole call is put together anew, so loops over a job use the accessors below.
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

  // The list of a like rank, which shares this one's entries. `forms` has one for each call. Empty
  // if they differ where this list's are one.
  std::optional<CallList> WithForms(std::span<const Collective* const> forms) const;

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

  std::shared_ptr<const std::vector<Collective>> form_storage_;
  std::shared_ptr<const std::vector<Entry>> entry_storage_;
  std::span<const Collective> forms_;
  std::span<const Entry> entries_;
};

}  // namespace et

#endif  // ET_PROGRAM_CALL_LIST_H_
