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
    // The nccl2 backend records its launches and not the calls: one for each tensor of a coalesced
    // call, an all-gather with its sides swapped, an all-to-all without its splits.
    kLaunch,
    kBatch,  // Its launch of the transfers just before, which have no records of their own.
  };

  Role role = Role::kCall;
  RecordedCall call;  // Of a wait, only the group.
  std::string_view name;
  bool is_kind_known = true;  // A launch may have any name.
  std::int64_t sequence = 0;
  std::optional<bool> is_transfer;  // Whether `sequence` counts sends and receives.
  bool root_is_reliable = true;     // The oldest layouts may hold the rank's own number instead.
};

// Reads any of the layouts that PyTorch has used. Faults go to `findings`.
std::optional<ParamComms> ReadParamComms(const Node& node, Findings& findings);

}  // namespace et
