#ifndef ET_CHAKRA_RANK_FILE_H_
#define ET_CHAKRA_RANK_FILE_H_

#include <string>
#include <unordered_map>

#include "et/chakra/file.h"
#include "et/chakra/groups.h"
#include "et/chakra/order.h"
#include "et/program/rank_comms.h"
#include "et/trace/trace.h"

namespace et::chakra {

// What a rank's file does not say of itself.
struct Setting {
  int rank = 0;
  int world_size = 1;
  const Result<Groups>* groups = nullptr;
  Limits limits;
};

// One rank's file, checked and put in the form of an execution trace, on which the other stages
// work. Each call is one of bytes. A file with errors gives no node.
class RankFile {
 public:
  RankFile(File file, const Setting& setting);

  // Its nodes have the file's ids and findings. Compute is one operator of ops/added_ops.h.
  Trace ToTrace() const;
  // To the calls of that trace, whose records cannot hold them.
  void AddTags(UnpackedComms& comms) const;
  // The calls alone, as PyTorch writes a trace.
  std::string CallsJson() const;

  const std::vector<Gate>& gates() const { return order_.gates; }

 private:
  class Writer;

  File file_;
  Setting setting_;
  Groups own_groups_;
  Order order_;
};

}  // namespace et::chakra

#endif  // ET_CHAKRA_RANK_FILE_H_
