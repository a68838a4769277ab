#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <functional>
#include <map>

#include "et/backend/flat_tensors.h"
#include "et/base/text.h"

// What the backends built on c10d share.
namespace et {

using C10dGroup = c10::intrusive_ptr<c10d::Backend>;
using C10dWork = c10::intrusive_ptr<c10d::Work>;

// Connects the members of the group with the given number, and throws if it cannot.
using GroupFactory = std::function<C10dGroup(int number, const Group& group, int group_rank)>;

// Those of `groups` that hold `rank`, by number.
std::map<int, C10dGroup> CreateOwnGroups(const GroupFactory& create, std::span<const Group> groups,
                                         int rank);

// Whether c10d's backends can do the call's reduction in its dtype. True if it has none.
bool IsPlainReduction(const PreparedComm& call);

// Issues the call on contiguous tensors of one dimension. Unless the backend `averages`, an
// average is left as a sum. The group is a c10d::Backend or a c10d::ProcessGroup, which share their
// methods' names but no base class.
template <typename AnyGroup>
C10dWork StartCall(AnyGroup& group, const PreparedComm& call, IoTensors flat, bool averages);

// Gloo throws types of its own, and c10's carry a backtrace after their first line.
template <typename Action>
auto Guarded(const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception& error) {
    return TraceError(std::string(FirstLine(error.what())));
  }
}

}  // namespace et
