#pragma once

#include <string>
#include <unordered_map>

#include "et/chakra/file.h"
#include "et/chakra/groups.h"
#include "et/chakra/order.h"
#include "et/comm/call_log.h"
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

  // Its nodes have the file's ids. Each compute node is one operator of ops/added_ops.h.
  Trace ToTrace() const;

  const std::vector<Gate>& gates() const { return order_.gates; }

 private:
  Collective CallOf(const Node& node) const;

  File file_;
  Setting setting_;
  Groups own_groups_;
  Order order_;
};

}  // namespace et::chakra
