#include "et/dry_run/memory.h"

#include <ATen/Context.h>
#include <c10/core/alignment.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "et/dry_run/gpu_memory.h"
#include "et/dry_run/storage_table.h"
#include "et/record/tensor_access.h"

namespace et::dry_run {
namespace {

class Unbacked : public c10::Allocator {
 public:
  // Each block has a header with its size, so that Free needs only the data pointer.
  c10::DataPtr allocate(std::size_t bytes) override {
    const c10::Device device = c10::kCPU;
    if (bytes == 0) return {nullptr, nullptr, Free, device};
    const std::size_t size = ((bytes + kHeader - 1) / kHeader * kHeader) + kHeader;
    void* block = nullptr;
    if (size >= kMinMappedBytes) {
      block = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      TORCH_CHECK_WITH(OutOfMemoryError, block != MAP_FAILED, "the dry run cannot reserve ", bytes,
                       " bytes of addresses; see ulimit -v and vm.overcommit_memory");
      madvise(block, size, MADV_NOHUGEPAGE);
    } else {
      block = std::aligned_alloc(kHeader, size);
      TORCH_CHECK_WITH(OutOfMemoryError, block != nullptr, "out of memory");
      std::memset(block, 0, size);
    }
    *static_cast<std::size_t*>(block) = size;
    void* const data = static_cast<char*>(block) + kHeader;
    return {data, data, Free, device};
  }

  c10::DeleterFnPtr raw_deleter() const override { return Free; }
  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }

 private:
  static constexpr std::size_t kHeader = c10::gAlignment;
  static constexpr std::size_t kMinMappedBytes = std::size_t{256} << 10U;

  static void Free(void* data) {
    if (data == nullptr) return;
    void* const block = static_cast<char*>(data) - kHeader;
    const std::size_t size = *static_cast<std::size_t*>(block);
    if (size >= kMinMappedBytes) {
      munmap(block, size);
    } else {
      std::free(block);  // NOLINT(cppcoreguidelines-no-malloc)
    }
  }
};

struct UnknownStorages {
  std::mutex lock;
  StorageTable<bool> all;
};

UnknownStorages& Unknown() {
  static auto* const unknown = new UnknownStorages;  // Threads outlive static destructors.
  return *unknown;
}

// Keyed by the data's address, which another storage may have since taken.
struct PinnedStorages {
  std::mutex lock;
  std::unordered_map<const void*, c10::weak_intrusive_ptr<c10::StorageImpl>> all;
};

PinnedStorages& Pinned() {
  static auto* const pinned = new PinnedStorages;
  return *pinned;
}

}  // namespace

void MarkPinned(const at::Tensor& tensor) {
  at::globalContext().lazyInitDevice(c10::kCUDA);  // Until then PyTorch does not ask.
  const std::scoped_lock lock(Pinned().lock);
  Pinned().all.insert_or_assign(tensor.storage().data(), tensor.storage().getWeakStorageImpl());
}

bool IsPinned(const void* data) {
  const std::scoped_lock lock(Pinned().lock);
  const auto found = Pinned().all.find(data);
  return found != Pinned().all.end() && !found->second.expired();
}

c10::Allocator* UnbackedAllocator() {
  static auto* const allocator = new Unbacked;
  return allocator;
}

bool MayBePickled(const at::Tensor& tensor) {
  return tensor.scalar_type() == c10::kByte && tensor.dim() == 1 && tensor.numel() <= kMaxRealBytes;
}

bool IsIntegerOrBool(c10::ScalarType type) {
  return c10::isIntegralType(type, /*includeBool=*/true);
}

bool IsLarge(const at::Tensor& tensor) {
  return tensor.defined() &&
         tensor.numel() >
             (IsIntegerOrBool(tensor.scalar_type()) ? kMaxRealIntegers : kMaxRealFloats);
}

bool HasUnknownStorage(const c10::TensorImpl& tensor) {
  const std::scoped_lock lock(Unknown().lock);
  return Unknown().all.Find(StorageWithin(tensor)) != nullptr;
}

void MarkUnknown(const at::Tensor& tensor) {
  const c10::TensorImpl& inner = *tensor.unsafeGetTensorImpl();
  if (StorageWithin(inner) == nullptr) return;
  const std::scoped_lock lock(Unknown().lock);
  Unknown().all.FindOrAdd(inner.unsafe_storage());
}

void MarkOverwritten(const at::Tensor& tensor) {
  const c10::StorageImpl* const storage = StorageWithin(*tensor.unsafeGetTensorImpl());
  if (storage == nullptr || storage->nbytes() != tensor.nbytes()) return;
  const std::scoped_lock lock(Unknown().lock);
  Unknown().all.Erase(storage);
}

at::Tensor OnHost(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cuda()) return tensor;
  const c10::Storage& own = tensor.storage();
  NoteUseOf(*own.unsafeGetStorageImpl());
  c10::Storage storage(c10::Storage::use_byte_size_t(), own.nbytes(),
                       c10::DataPtr(own.mutable_data(), c10::kCPU));
  at::Tensor alias = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  alias.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                     tensor.storage_offset());
  return alias;
}

}  // namespace et::dry_run
