#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "et/base/finding.h"
#include "et/comm/collective.h"
#include "et/program/recorded_call.h"
#include "et/trace/trace.h"

namespace et {

// Both return nullopt if the node is not a known collective.
std::optional<RecordedCall> ReadC10dOperator(const Node& node);
std::optional<RecordedCall> ReadFunctionalCollective(const Node& node);

// Copies the kind, reduction and group from `wrapper`, the functional collective around the call.
void AddFunctionalFacts(const Node& wrapper, Collective& collective);

// A parsed record_param_comms node, or "record". NCCL writes one for each call and each wait.
struct ParamComms {
  enum class Role : std::uint8_t {
    kCall,
    kWait,
    kInit,
    // The nccl2 backend records each launch instead of each call: a coalesced call has one record
    // per tensor, an all-gather has inputs and outputs swapped, and an all-to-all has no splits.
    kLaunch,
    kBatch,  // nccl2's launch of the preceding sends and receives, which have no records.
  };

  Role role = Role::kCall;
  RecordedCall call;  // For a wait, only the group is set.
  std::string_view name;
  bool is_kind_known = true;  // False if `name` is no known collective, which a kLaunch allows.
  std::int64_t sequence = 0;
  std::optional<bool> is_transfer;  // Whether `sequence` counts sends and receives.
  bool root_is_reliable = true;     // Old PyTorch may record the caller's rank as the root.
};

// Parses the node in any argument layout that PyTorch has used. Adds any faults to `findings`.
std::optional<ParamComms> ReadParamComms(const Node& node, Findings& findings);

// Returns the distinct groups in the trace's "## process_group:init ##" nodes. If a node's JSON
// table is truncated, its complete rows are kept.
std::vector<DeclaredGroup> ReadGroupTables(NodeSpan nodes, Findings& findings);

}  // namespace et
