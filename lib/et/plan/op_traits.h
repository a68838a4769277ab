#ifndef ET_PLAN_OP_TRAITS_H_
#define ET_PLAN_OP_TRAITS_H_

#include <cstdint>
#include <vector>

#include "et/trace/trace.h"

namespace et {

// Returns memory without writing it: empty, resize_.
bool OnlyAllocates(const Node& node);
// Allocates or fills with a constant, computing nothing: empty, zeros, fill_.
bool OnlyInitialises(const Node& node);
// Makes a view or changes metadata, touching no element: view, t_, detach.
bool OnlyViews(const Node& node);
// Has no effect that a replay needs: a hint to the runtime, or an alias of its input.
bool IsHint(const Node& node);
// Reads or writes files, prints, or changes the process. A trace is data, so these never run.
bool IsUnsafe(const Node& node);
// The shape of an output depends on the values of an input.
bool HasDataDependentShape(const Node& node);

enum class Access : std::uint8_t {
  kNone,  // Only the shape matters.
  kRead,
  kUpdate,
  kOverwrite,
};

// How the node uses each of TensorsOf(node.inputs).
std::vector<Access> AccessesOf(const Node& node);

// Whether `tensor` lies in the storage of one of the node's inputs.
bool SharesInputStorage(const Node& node, const RecordedTensor& tensor);

// Whether `tensor` has elements in a storage of its own id. Empty and meta tensors share one id.
inline bool HasData(const RecordedTensor& tensor) {
  return tensor.storage != 0 && tensor.layout->numel > 0 && !tensor.is_meta();
}

}  // namespace et

#endif  // ET_PLAN_OP_TRAITS_H_
