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
    kAllOnRoot,  // Every member on the root rank, and no member on the other ranks.
    kRoot,
    kPeer,
    kNone,
  };
  // Which part of the tensors belongs to each of those members.
  enum class Part : std::uint8_t {
    kWhole,
    kTensor,         // One tensor of a list.
    kTensors,        // As many tensors of a list as the other side has.
    kChunk,          // An equal chunk of each tensor.
    kTensorOrChunk,  // kChunk if there is a single tensor, else kTensor.
    kSplit,          // As the split sizes say.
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
  // Whether it has a functional collective whose inputs and outputs are the call's buffers. The
  // functional reduce, gather and scatter of PyTorch 2.16 do not show the root's buffers, so they
  // are read from the c10d call inside them.
  bool has_functional_operator = false;
  // Its names in record_param_comms, separated by spaces. Underscores are left out, because PyTorch
  // versions differ in them.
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
