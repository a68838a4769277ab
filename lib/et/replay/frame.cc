#include "et/replay/frame.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "et/backend/flat_tensors.h"
#include "et/base/numbers.h"

namespace et {
namespace {

// A storage this small is cheaper to keep between passes than to make within a timed pass.
constexpr std::int64_t kTinyBytes = 256;
constexpr StorageIndex kUnseen = kNone - 1;

at::Tensor FlatView(const c10::Storage& storage, DType dtype) {
  return ViewOfStorage(storage, ScalarTypeOf(dtype),
                       {static_cast<std::int64_t>(storage.nbytes()) / Describe(dtype).item_size},
                       {1}, 0);
}

}  // namespace

Frame::Frame(const Plan& plan, const Device& device, std::uint64_t seed, std::int64_t spare_bytes)
    : plan_(plan),
      device_(device),
      seed_(seed),
      places_(PlaceStorages(plan, device)),
      values_(plan.values.size()),
      storages_(plan.storages.size()),
      kept_(plan.storages.size()),
      blocks_(plan.storages.size()),
      prefilled_owners_(plan.storages.size(), kUnseen),
      spare_bytes_(spare_bytes) {
  for (const PlannedValue& value : plan.values) {
    viewed_.push_back(plan.storages[value.storage].is_viewed ? value.storage : kNone);
  }
}

Recipe Frame::RecipeFor(StorageIndex storage) const {
  return {plan_.storages[storage].need, plan_.storages[storage].fan_in, Mix(seed_, storage)};
}

bool Frame::IsKept(const PlannedStorage& storage) const {
  return storage.is_input && storage.is_viewed &&
         (!plan_.options.recycle_storages || storage.bytes <= kTinyBytes);
}

void Frame::Reset() {
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  std::ranges::fill(values_, at::Tensor());
  for (StorageIndex index = 0; index < std::ssize(plan_.storages); ++index) {
    const PlannedStorage& storage = plan_.storages[index];
    if (IsKept(storage) && storage.bytes > 0) {
      if (!kept_[index]) {
        kept_[index] = GenerateStorage(index);
      } else if (storage.is_written) {
        FillStorage(FlatView(kept_[index], storage.first_tensor->dtype()), index);
      }
    }
    storages_[index] = kept_[index];
  }
  for (const Step& step : plan_.steps) {
    for (const ValueIndex value : step.supplies) {
      if (IsKept(plan_.storages[plan_.StorageOf(value)])) Supply(value);
    }
  }
  for (const auto& [index, memory] : prefilled_) {
    const PlannedStorage& storage = plan_.storages[index];
    if (storage.is_written) FillStorage(FlatView(memory, storage.first_tensor->dtype()), index);
  }
  generated_bytes_ = 0;
}

// Fills `flat` by repeating a block of generated data. If the storage will be filled again, a GPU
// keeps the block, because copying it from the host in each pass would block the host.
void Frame::FillStorage(const at::Tensor& flat, StorageIndex storage) {
  generated_bytes_ += static_cast<std::int64_t>(flat.nbytes());
  if (blocks_[storage].defined()) return Tile(flat, blocks_[storage]);
  const at::Tensor block =
      GenerateBlock(flat.numel(), flat.scalar_type(), RecipeFor(storage)).to(flat.device());
  Tile(flat, block);
  constexpr std::int64_t kWorthKeeping = 64 << 10;
  const PlannedStorage& planned = plan_.storages[storage];
  const bool is_filled_again = planned.is_written || !IsKept(planned);
  if (is_filled_again && (!flat.is_cpu() || block.numel() <= kWorthKeeping)) {
    blocks_[storage] = block;
  }
}

c10::Storage Frame::GenerateStorage(StorageIndex storage) {
  const RecordedTensor& recorded = *plan_.storages[storage].first_tensor;
  const std::int64_t item_size = recorded.layout->item_size;
  const std::int64_t count = (plan_.storages[storage].bytes + item_size - 1) / item_size;
  const auto [device, is_pinned] = places_[storage];
  const at::ScalarType type = ScalarTypeOf(recorded.dtype());
  const at::Tensor flat = device.is_cpu()
                              ? at::Tensor(at::detail::empty_cpu({count}, type, is_pinned))
                              : at::empty({count}, at::dtype(type).device(device));
  if (!device.is_meta()) FillStorage(flat, storage);
  return flat.storage();
}

bool Frame::CanShare(StorageIndex a, StorageIndex b) const {
  const auto content = [&](StorageIndex index) {
    const PlannedStorage& storage = plan_.storages[index];
    return std::tuple(storage.bytes, storage.first_tensor->dtype(), storage.fan_in,
                      places_[index].device, places_[index].is_pinned);
  };
  return !plan_.storages[a].is_written && !plan_.storages[b].is_written &&
         content(a) == content(b) && plan_.storages[a].need == plan_.storages[b].need;
}

// Returns cached memory that already holds the data for `storage`, so that later passes need not
// fill it. Read-only storages with the same size and kind of data share memory if they are never
// live together. Null if `spare_bytes_` had no room for it in the first pass.
c10::Storage Frame::Prefilled(StorageIndex storage) {
  StorageIndex& owner = prefilled_owners_[storage];
  if (owner == kUnseen) {
    const std::int64_t bytes = plan_.storages[storage].bytes;
    const auto idle = std::ranges::find_if(prefilled_, [&](const auto& entry) {
      return bytes > kTinyBytes && entry.second.unique() && CanShare(entry.first, storage);
    });
    owner = idle != prefilled_.end() ? idle->first : kNone;
    if (owner == kNone && bytes <= std::max(spare_bytes_, kTinyBytes)) {
      spare_bytes_ -= bytes;
      prefilled_[owner = storage] = GenerateStorage(storage);
    }
  }
  return owner == kNone ? c10::Storage() : prefilled_[owner];
}

at::Tensor Frame::ViewOrGenerate(ValueIndex value, c10::Storage storage) const {
  const PlannedValue& planned = plan_.values[value];
  const RecordedTensor& recorded = *planned.tensor;
  if (planned.is_flat) return FlatView(storage, recorded.dtype());
  // An operator may have made a smaller storage here than it did in the job.
  if (HasData(recorded) && storage && std::cmp_less_equal(recorded.EndByte(), storage.nbytes())) {
    return ViewOfStorage(std::move(storage), ScalarTypeOf(recorded.dtype()), recorded.layout->shape,
                         recorded.layout->StridesOrContiguous(), recorded.offset);
  }
  return Generate(recorded, RecipeFor(planned.storage), places_[planned.storage].device);
}

const at::Tensor& Frame::Supply(ValueIndex value) {
  at::Tensor& tensor = values_[value];
  if (tensor.defined()) return tensor;
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  const PlannedValue& planned = plan_.values[value];
  c10::Storage& storage = storages_[planned.storage];
  if (!storage && (planned.is_flat || HasData(*planned.tensor))) {
    storage = GenerateStorage(planned.storage);
  }
  tensor = ViewOrGenerate(value, storage);
  if (planned.is_wrapped_number) tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
  return tensor;
}

at::Tensor Frame::StandIn(const Step& step, ValueIndex output) {
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  const StorageIndex storage = plan_.StorageOf(output);
  if (values_[output].defined()) return values_[output];
  const bool is_new = plan_.storages[storage].first_tensor == plan_.values[output].tensor;
  for (const ValueList* side : {&step.inputs, &step.outputs}) {
    if (is_new) break;
    for (const ValueIndex other : *side) {
      if (other == kNone || !values_[other].defined() || plan_.StorageOf(other) != storage) {
        continue;
      }
      if (values_[other].has_storage()) return ViewOrGenerate(output, values_[other].storage());
    }
  }
  if (!HasData(*plan_.values[output].tensor)) return ViewOrGenerate(output, {});
  const c10::Storage filled = is_new ? Prefilled(storage) : c10::Storage();
  return ViewOrGenerate(output, filled ? filled : GenerateStorage(storage));
}

at::Tensor Frame::Filled(ValueIndex value, at::Tensor allocated) {
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  if (!allocated.has_storage() || allocated.is_meta()) return allocated;
  const StorageIndex storage = plan_.StorageOf(value);
  const RecordedTensor& recorded = *plan_.values[value].tensor;
  // resize_ returns its own input, so that tensor cannot be swapped for one in another storage.
  const bool can_move =
      allocated.use_count() == 1 && HasData(recorded) &&
      allocated.device() == places_[storage].device &&
      std::cmp_less_equal(allocated.storage().nbytes(), plan_.storages[storage].bytes);
  if (c10::Storage filled = can_move ? Prefilled(storage) : c10::Storage()) {
    return ViewOfStorage(std::move(filled), allocated.scalar_type(), allocated.sizes(),
                         allocated.strides(), allocated.storage_offset());
  }
  FillStorage(FlatView(allocated.storage(), recorded.dtype()), storage);
  return allocated;
}

void Frame::Set(ValueIndex value, at::Tensor tensor) {
  const StorageIndex storage = viewed_[value];
  if (storage != kNone && !storages_[storage] && tensor.has_storage()) {
    storages_[storage] = tensor.storage();
  }
  values_[value] = std::move(tensor);
}

void Frame::Release(const Step& step) {
  for (const ValueIndex value : step.releases) values_[value].reset();
  for (const StorageIndex storage : step.storage_releases) storages_[storage] = {};
}

IoTensors GenerateIoTensors(const Step& step, Frame& frame) {
  IoTensors tensors;
  for (const ValueIndex input : step.inputs) tensors.inputs.push_back(frame.Supply(input));
  for (const ValueIndex output : step.outputs) tensors.outputs.push_back(frame.Supply(output));
  return tensors;
}

}  // namespace et
