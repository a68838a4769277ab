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
  kGather,  // The root has one output tensor per member, or a single tensor for all.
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

// Describes which group members a collective's inputs go to, or its outputs come from.
struct Route {
  enum class Members : std::uint8_t {
    kAll,
    kAllOnRoot,  // All members if this rank is the root, otherwise none.
    kRoot,
    kPeer,
    kNone,
  };
  // Which part of the tensors is exchanged with each of those members.
  enum class Part : std::uint8_t {
    kWhole,
    kTensor,         // One tensor of a list.
    kTensors,        // A run of a list's tensors, one for each of the call's input tensors.
    kChunk,          // An equal chunk of each tensor.
    kTensorOrChunk,  // kChunk if there is a single tensor, else kTensor.
    kSplit,          // A slice whose size the call's split sizes give.
  };

  Members members = Members::kAll;
  Part part = Part::kWhole;
};

// A c10d:: operator, with the names of its tensor arguments.
struct C10dOperator {
  std::string_view name;
  std::string_view inputs = "tensors";
  std::string_view outputs;
};

// Everything about a kind of collective except how each backend launches it.
struct CollectiveInfo {
  std::string_view name;  // The name in torch.distributed and of the functional collective.
  Route inputs;
  Route outputs;
  bool reduces = false;
  bool may_mix_dtypes = false;  // Each pair of an input and its output may have its own dtype.
  std::array<C10dOperator, 2> operators;
  // Whether a functional collective of this kind has the call's buffers as its inputs and outputs.
  // False for reduce, gather and scatter: in PyTorch 2.16 their functional forms omit the root's
  // buffers, so those are read from the nested c10d call.
  bool has_functional_operator = false;
  // The collective's names in record_param_comms, separated by spaces. Underscores are removed,
  // because PyTorch versions place them differently.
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
bool IsInPlace(CollectiveKind kind);  // The collective's outputs are its inputs.
inline bool Reduces(CollectiveKind kind) { return Describe(kind).reduces; }
inline bool MayMixDTypes(CollectiveKind kind) { return Describe(kind).may_mix_dtypes; }

}  // namespace et
