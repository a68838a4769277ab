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

// Both are empty for a collective that is not known.
std::optional<RecordedCall> ReadC10dOperator(const Node& node);
std::optional<RecordedCall> ReadFunctionalCollective(const Node& node);

// Adds what the functional collective around `collective` knows about it.
void AddFunctionalFacts(const Node& wrapper, Collective& collective);

// A record_param_comms node, as NCCL writes one for each call and each wait.
struct ParamComms {
  enum class Role : std::uint8_t {
    kCall,
    kWait,
    kInit,
    // The nccl2 backend records its launches instead of the calls. A coalesced call has one launch
    // per tensor, an all-gather has inputs and outputs swapped, and an all-to-all has no splits.
    kLaunch,
    kBatch,  // nccl2's launch of the preceding sends and receives, which have no records.
  };

  Role role = Role::kCall;
  RecordedCall call;  // For a wait, only the group is set.
  std::string_view name;
  bool is_kind_known = true;  // A launch may have any name.
  std::int64_t sequence = 0;
  std::optional<bool> is_transfer;  // Whether `sequence` counts sends and receives.
  bool root_is_reliable = true;     // The oldest layouts may hold the caller's rank instead.
};

// Reads any of the layouts that PyTorch has used. Faults go to `findings`.
std::optional<ParamComms> ReadParamComms(const Node& node, Findings& findings);

// The groups in all of a trace's "## process_group:init ##" nodes, each once. Of a table that is
// cut off, the whole rows are kept.
std::vector<DeclaredGroup> ReadGroupTables(NodeSpan nodes, Findings& findings);

}  // namespace et
