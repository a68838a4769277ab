#pragma once

#include <ATen/core/ivalue.h>
#include <c10/util/SmallVector.h>

#include <array>
#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "et/record/notes_writer.h"

namespace et {

// Notes each storage when it is first seen, resized and found freed. No hook tells of a free
// without changing the allocator, so the storages are looked over whenever the peak may have risen.
class StorageNotes {
 public:
  explicit StorageNotes(NotesWriter& writer) : writer_(writer) {}

  void NoteExisting(const c10::TensorImpl& tensor);
  // Both return a number for each tensor, which those that share memory share; -1 if it has none.
  // One that is new to an inner call is the result that the outer operator has just allocated.
  using Numbers = c10::SmallVector<std::int64_t, 4>;
  Numbers NoteInputs(c10::ArrayRef<const c10::IValue> inputs, std::uint64_t op, bool is_outermost);
  Numbers NoteOutputs(c10::ArrayRef<c10::IValue> outputs, std::uint64_t op);

  // The bytes of large storages on the host that were freed since the last call.
  std::int64_t TakeLargeFrees();

 private:
  using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;
  struct Entry {
    WeakStorage storage;
    std::int64_t id = 0;
    std::int64_t bytes = 0;
    bool is_on_gpu = false;
    const void* data = nullptr;
    std::int64_t owner = 0;  // The id of the first storage with this data, as NumPy makes several.
  };
  struct Growth {
    std::int64_t now = 0;  // Some of it may have been freed unseen.
    std::int64_t most = 0;
  };

  void FindOwner(const c10::StorageImpl* storage, const void* data, Entry& entry);
  std::int64_t See(const c10::TensorImpl& tensor, std::uint64_t op, bool is_older);
  void Resize(Entry& entry, std::int64_t bytes, std::uint64_t op, bool is_older);
  void FindFrees(std::uint64_t op);

  NotesWriter& writer_;
  std::mutex lock_;
  std::unordered_map<const c10::StorageImpl*, Entry> live_;
  std::unordered_map<const void*, const c10::StorageImpl*> by_data_;  // Some may be gone.
  std::vector<std::pair<WeakStorage, std::int64_t>> large_;
  std::int64_t next_id_ = 0;
  std::array<Growth, 2> growth_;  // The host's and the GPU's.
};

}  // namespace et
