#ifndef ET_PROGRAM_RANK_NOTES_H_
#define ET_PROGRAM_RANK_NOTES_H_

#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "et/program/call_tree.h"
#include "et/program/comm_log.h"
#include "et/trace/kineto.h"
#include "et/trace/notes.h"
#include "et/trace/trace.h"

namespace et {

// The recorder's notes, tied to the nodes of their trace. All is empty for a trace without any.
class RankNotes {
 public:
  RankNotes() = default;
  explicit RankNotes(Notes notes) : notes_(std::move(notes)) {}

  const Notes* get() const { return notes_ ? &*notes_ : nullptr; }
  const OperatorNote* About(const Node& node) const;
  const InputNotes* InputsOf(const Node& node) const;

  // Where the node, or the nearest one around it, was called.
  const SourceLocation* Locate(const Trace& trace, const CallTree& tree, NodeIndex node) const;

  // Puts the exact floats in the place of the rounded ones. The result points into this object.
  Trace WithExactNumbers(Trace trace);

  // The same for storage ids, which then never pass to another storage.
  Trace WithTrueStorages(Trace trace);

  // The job's streams and events, in the form in which a Kineto trace gives them.
  DeviceActivity Activity(const Trace& trace, const CommLog& log) const;

 private:
  // Each tensor gets the storage that `choose` gives for it.
  template <typename Choice>
  std::span<const Value> Renumbered(std::span<const Value> values, const Choice& choose);

  std::optional<Notes> notes_;
  std::deque<RecordedTensor> tensors_;
  std::deque<std::vector<Value>> values_;
};

// Why `notes` were not written with `trace`; empty if they were.
std::optional<std::string> FindOtherRun(const Notes& notes, const Trace& trace);

}  // namespace et

#endif  // ET_PROGRAM_RANK_NOTES_H_
