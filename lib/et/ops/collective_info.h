#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace et {

enum class CollectiveKind : std::uint8_t {
  kAllReduce,
  kAllReduceCoalesced,
  kBroadcast,
  kReduce,
  kAllGather,
  kAllGatherCoalesced,
  kAllGatherIntoTensor,
  kAllGatherIntoTensorCoalesced,
  kGather,  // The root has an output for each member, or one for all of them.
  kScatter,
  kReduceScatter,
  kReduceScatterTensor,
  kReduceScatterTensorCoalesced,
  kAllToAll,
  kAllToAllSingle,
  kBarrier,
  kMonitoredBarrier,
  kSend,
  kRecv,
  kRecvAnySource,
};

// How one side of a call, its inputs or its outputs, is routed between the members of its group.
struct Route {
  // The members that the inputs go to, or that the outputs come from.
  enum class Members : std::uint8_t {
    kAll,
    kAllOnRoot,  // All of them on the root, and none on the other ranks.
    kRoot,
    kPeer,
    kNone,
  };
  // What is each of those members' part.
  enum class Part : std::uint8_t {
    kWhole,
    kTensor,         // One tensor of a list.
    kTensors,        // As many tensors of a list as the other side has.
    kChunk,          // An equal chunk of each tensor.
    kTensorOrChunk,  // A chunk if there is a single tensor.
    kSplit,          // As the split sizes say.
  };

  Members members = Members::kAll;
  Part part = Part::kWhole;
};

// A c10d:: operator, with the arguments that hold its tensors.
struct C10dOperator {
  std::string_view name;
  std::string_view inputs = "tensors";
  std::string_view outputs;
};

// All that is known about a kind of collective, but how each backend launches it.
struct CollectiveInfo {
  std::string_view name;  // As torch.distributed spells it, and its functional operator.
  Route inputs;
  Route outputs;
  bool reduces = false;
  bool may_mix_dtypes = false;  // Each input with its output is a call of its own.
  std::array<C10dOperator, 2> operators;
  // One whose own tensors are the call's buffers. The functional reduce, gather and scatter of
  // PyTorch 2.16 keep the root's to themselves, so they are read from the c10d call inside.
  bool has_functional_operator = false;
  // In record_param_comms, separated by spaces. Without underscores, in which versions differ.
  std::string_view record_names;
};

const CollectiveInfo& Describe(CollectiveKind kind);
std::span<const CollectiveKind> AllCollectiveKinds();

inline std::string_view ToString(CollectiveKind kind) { return Describe(kind).name; }

bool IsTransfer(CollectiveKind kind);  // A send or a receive.
bool IsBarrier(CollectiveKind kind);
bool IsRooted(CollectiveKind kind);
bool IsAllToAll(CollectiveKind kind);
bool IsAllReduce(CollectiveKind kind);
bool IsInPlace(CollectiveKind kind);  // Its outputs are its inputs.
inline bool Reduces(CollectiveKind kind) { return Describe(kind).reduces; }
inline bool MayMixDTypes(CollectiveKind kind) { return Describe(kind).may_mix_dtypes; }

}  // namespace et
