#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <functional>
#include <map>

#include "et/backend/flat_tensors.h"
#include "et/base/text.h"

// Code shared by the backends that are built on c10d.
namespace et {

using C10dGroup = c10::intrusive_ptr<c10d::Backend>;
using C10dWork = c10::intrusive_ptr<c10d::Work>;

// Creates group `number`, an index into the job's groups, and connects it. Throws on failure.
using GroupFactory = std::function<C10dGroup(int number, const Group& group, int group_rank)>;

// Creates the groups that contain `rank`. The keys are indices into `groups`.
std::map<int, C10dGroup> CreateOwnGroups(const GroupFactory& create, std::span<const Group> groups,
                                         int rank);

// Whether c10d's backends can reduce the call's dtypes. True for a call that does not reduce.
bool IsPlainReduction(const PreparedComm& call);

// Launches the call on contiguous 1-D tensors. Unless `is_nccl`, an average runs as a sum and the
// caller must divide. NCCL may return null for a call that `blocks`. The group is a c10d::Backend
// or a c10d::ProcessGroup, which have the same method names but no common base class.
template <typename AnyGroup>
C10dWork StartCall(AnyGroup& group, const PreparedComm& call, IoTensors flat, bool is_nccl);

// Runs `action` and turns any exception into an Error, since Gloo throws types of its own. Keeps
// only the message's first line, because c10 appends a backtrace.
template <typename Action>
auto Guarded(const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception& error) {
    return TraceError(std::string(FirstLine(error.what())));
  }
}

}  // namespace et
