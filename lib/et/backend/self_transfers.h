#ifndef ET_BACKEND_SELF_TRANSFERS_H_
#define ET_BACKEND_SELF_TRANSFERS_H_

#include <array>
#include <deque>
#include <map>
#include <utility>

#include "et/backend/flat_tensors.h"

namespace et {

// NCCL lets a rank send to itself within a batch. This serves the backends that have no connection
// for that: the data is copied as soon as both the send and the receive have been posted.
class SelfTransfers {
 public:
  void Post(const PreparedComm& call, const FlatTensors& tensors) {
    auto& [sends, receives] = unpaired_[{call.group, call.collective.tag}];
    (call.collective.kind == CollectiveKind::kSend ? sends : receives).push_back(tensors);
    if (sends.empty() || receives.empty()) return;
    receives.front().outputs().front().copy_(sends.front().inputs().front());
    receives.front().CopyBack();
    sends.pop_front();
    receives.pop_front();
  }

 private:
  // By group and tag.
  std::map<std::pair<int, int>, std::array<std::deque<FlatTensors>, 2>> unpaired_;
};

}  // namespace et

#endif  // ET_BACKEND_SELF_TRANSFERS_H_
