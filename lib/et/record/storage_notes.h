#pragma once

#include <ATen/core/ivalue.h>
#include <c10/util/SmallVector.h>

#include <array>
#include <cstdint>
#include <mutex>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "et/record/notes_writer.h"

namespace et {

// Notes each storage when it is first seen, resized or found freed. PyTorch has no hook for frees
// short of replacing the allocator, so all storages are scanned whenever the peak may have risen.
class StorageNotes {
 public:
  explicit StorageNotes(NotesWriter& writer) : writer_(writer) {}

  // Returns the number of the tensor's storage, or -1 if it has no memory. Tensors that share
  // memory get the same number. With `is_older`, a storage not seen before is noted as older than
  // the recording. Pass false for an inner call's inputs, which the outer call may have made.
  std::int64_t NoteTensor(const c10::TensorImpl& tensor, std::uint64_t op, bool is_older);
  // Calls NoteTensor for each tensor in `values`.
  using Numbers = c10::SmallVector<std::int64_t, 4>;
  Numbers NoteTensors(std::span<const c10::IValue> values, std::uint64_t op, bool is_older);

  // The bytes of large storages on the host that were freed since the last call.
  std::int64_t TakeLargeFrees();

 private:
  using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;
  struct Entry {
    WeakStorage storage;  // Keeps its address from being reused, without keeping its data alive.
    std::int64_t id = 0;
    std::int64_t bytes = 0;
    bool is_on_gpu = false;
    const void* data = nullptr;
    // The id of the first storage with this data. Tensors made from NumPy can have several.
    std::int64_t owner = 0;
  };
  // Bytes allocated since the recording began.
  struct Growth {
    std::int64_t now = 0;  // May count memory whose free has not been found yet.
    std::int64_t peak = 0;
  };

  void FindOwner(const c10::StorageImpl* storage, const void* data, Entry& entry);
  void Resize(Entry& entry, std::int64_t bytes, std::uint64_t op, bool is_older);
  void FindFrees(std::uint64_t op);

  NotesWriter& writer_;
  std::mutex lock_;
  std::unordered_map<const c10::StorageImpl*, Entry> live_;
  std::unordered_map<const void*, const c10::StorageImpl*> by_data_;  // Some may have been freed.
  std::vector<std::pair<WeakStorage, std::int64_t>> large_;
  std::int64_t next_id_ = 0;
  std::array<Growth, 2> growth_;  // For the host and for the GPU.
};

}  // namespace et
