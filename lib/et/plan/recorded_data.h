#ifndef ET_PLAN_RECORDED_DATA_H_
#define ET_PLAN_RECORDED_DATA_H_

#include <filesystem>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "et/plan/data_need.h"
#include "et/trace/call_tree.h"
#include "et/trace/trace.h"

namespace et {

// The integer data and ranges that the observer saves on request.
class RecordedData {
 public:
  RecordedData(const Trace& trace, const CallTree& tree,
               const std::optional<std::filesystem::path>& resources);

  // What was saved about the inputs of `node`, by it or by an operator around or inside it.
  std::vector<InputNeed> About(NodeIndex node) const;

 private:
  void Collect(NodeIndex source, const TensorList& wanted, std::vector<InputNeed>& needs) const;

  const Trace& trace_;
  const CallTree& tree_;
  std::map<std::pair<NodeId, std::size_t>, std::filesystem::path> files_;  // By node and input.
  bool has_ranges_ = false;
};

}  // namespace et

#endif  // ET_PLAN_RECORDED_DATA_H_
