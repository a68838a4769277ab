#ifndef ET_PROGRAM_RECORDED_DATA_H_
#define ET_PROGRAM_RECORDED_DATA_H_

#include <filesystem>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "et/ops/data_need.h"
#include "et/program/call_tree.h"
#include "et/program/rank_notes.h"
#include "et/trace/trace.h"

namespace et {

// What a trace shows of integer inputs: the data and ranges that the observer saves on request,
// and the elements that an operator read one by one. Also the number of a sparse input's entries.
class RecordedData {
 public:
  RecordedData(const Trace& trace, const CallTree& tree,
               const std::optional<std::filesystem::path>& resources,
               const RankNotes* notes = nullptr);

  // What was saved about the inputs of `node`, by it or by an operator around or inside it.
  std::vector<InputNeed> About(NodeIndex node) const;
  // The part of that which is about sparse inputs.
  void AddSparseEntries(NodeIndex node, std::vector<InputNeed>& needs) const;

 private:
  void AddNoted(NodeIndex node, std::vector<InputNeed>& needs) const;
  void AddItemsRead(NodeIndex node, std::vector<InputNeed>& needs) const;

  using View = std::tuple<std::int64_t, std::int64_t, const TensorLayout*>;  // Storage and offset.
  using Facts = std::map<View, DataNeed>;

  const Trace& trace_;
  const CallTree& tree_;
  const RankNotes* notes_;
  std::unordered_map<NodeIndex, Facts> facts_;  // About the inputs of each node that has any.
};

}  // namespace et

#endif  // ET_PROGRAM_RECORDED_DATA_H_
