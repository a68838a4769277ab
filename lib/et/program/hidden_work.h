#ifndef ET_PROGRAM_HIDDEN_WORK_H_
#define ET_PROGRAM_HIDDEN_WORK_H_

#include <map>
#include <string>

#include "et/trace/trace.h"

namespace et {

struct RankProgram;
class StorageFlow;

// Signs of kernels that ran outside the dispatcher, and so left no node. Each completes "NAME ...".
struct HiddenWork {
  // By custom function, library's operator or optimizer's step.
  std::map<NodeIndex, std::string> certain;
  // Outside those, or where the job may have meant it.
  std::map<NodeIndex, std::string> suspected;

  void Add(NodeIndex node, bool is_certain, const std::string& sign) {
    (is_certain ? certain : suspected).try_emplace(node, sign);
  }
};

HiddenWork FindHiddenWork(const RankProgram& program);

// Its parts.
void FindUnwrittenBuffers(const RankProgram& program, const StorageFlow& flow, HiddenWork& found);
void FindIgnoredInputs(const RankProgram& program, const StorageFlow& flow, HiddenWork& found);
void FindIdleOptimizers(const RankProgram& program, const StorageFlow& flow, HiddenWork& found);

}  // namespace et

#endif  // ET_PROGRAM_HIDDEN_WORK_H_
