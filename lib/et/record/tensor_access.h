#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <vector>

namespace et {

// While this lives, the thread's operators leave no node, and bypass autograd, dispatch modes and
// functorch transforms.
struct PlainCalls {
  at::DisableRecordFunctionGuard unrecorded;
  c10::impl::ForceDispatchKeyGuard keys{c10::default_included_set,
                                        c10::default_excluded_set | c10::autograd_dispatch_keyset |
                                            c10::python_ks | c10::functorch_transforms_ks};
};

// The tensor whose TensorImpl has this address, which is how Python passes one.
inline at::Tensor TensorAt(std::uintptr_t address) {
  using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return at::Tensor(Pointer::reclaim_copy(reinterpret_cast<c10::TensorImpl*>(address)));
}

inline c10::Stream CurrentStreamOn(c10::Device gpu) {
  return c10::impl::getDeviceGuardImpl(gpu.type())->getStream(gpu);
}

// Calls `visit` with each tensor in `value`, in the order in which a trace lists them.
template <typename Visitor>
void ForEachTensorIn(const c10::IValue& value, const Visitor& visit) {
  if (value.isTensor()) {
    visit(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) ForEachTensorIn(item, visit);
  } else if (value.isTuple()) {
    for (const c10::IValue& item : value.toTupleRef().elements()) ForEachTensorIn(item, visit);
  }
}

inline std::vector<at::Tensor> DefinedTensorsIn(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values) {
    ForEachTensorIn(value, [&](const at::Tensor& tensor) {
      if (tensor.defined()) tensors.push_back(tensor);
    });
  }
  return tensors;
}

// Returns a copy of `value` in which each defined tensor is replaced by `change(tensor)`.
template <typename Change>
c10::IValue MapTensors(const c10::IValue& value, const Change& change) {
  if (value.isTensor() && value.toTensor().defined()) return at::Tensor(change(value.toTensor()));
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) list.push_back(MapTensors(item, change));
  return list;
}

// Null for a tensor without a storage of its own: a sparse one, or a wrapper such as DTensor.
inline c10::StorageImpl* StorageWithin(const c10::TensorImpl& tensor) {
  return tensor.key_set().has(c10::DispatchKey::Functionalize)
             ? nullptr
             : tensor.unsafe_storage().unsafeGetStorageImpl();
}

// Whether the tensor has a storage, and sizes that can be read without calling into Python.
inline bool IsPlain(const c10::TensorImpl& tensor) {
  return StorageWithin(tensor) != nullptr && !tensor.has_symbolic_sizes_strides() &&
         !tensor.is_python_dispatch() && !tensor.is_nested();
}

// Whether the storage has memory. Asking does not materialize a copy-on-write storage.
inline bool HoldsData(c10::StorageImpl* storage) {
  return storage != nullptr && storage->_mutable_data_ptr_no_checks().get() != nullptr;
}

}  // namespace et
