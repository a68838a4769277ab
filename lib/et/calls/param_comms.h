#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "et/base/finding.h"
#include "et/program/recorded_call.h"
#include "et/trace/trace.h"

namespace et {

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

}  // namespace et
