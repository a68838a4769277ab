#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <vector>

#include "et/backend/comm_backend.h"
#include "et/backend/device.h"
#include "et/plan/plan.h"
#include "et/replay/rank_device.h"
#include "et/tensors/generator.h"

namespace et {

// The tensors of a replay in progress, indexed by the plan's ValueIndex.
class Frame {
 public:
  // Allocates no tensor. `plan` and `device` must outlive the frame. The frame may use
  // `spare_bytes` more than the plan predicts to keep generated outputs, so that only the first
  // pass fills them.
  Frame(const Plan& plan, const Device& device, std::uint64_t seed, std::int64_t spare_bytes = 0);

  // Brings the inputs to the state in which every pass starts, so that all passes compute the
  // same and nothing drifts towards overflow. With storage recycling only tiny inputs are made
  // here.
  void Reset();

  // Returns `value`, creating it if needed as a view of the storage that an earlier step made, or
  // of a new storage with generated data.
  const at::Tensor& Supply(ValueIndex value);
  // A generated tensor of the recorded shape, for an output that `step` did not produce.
  at::Tensor StandIn(const Step& step, ValueIndex output);
  // Gives data to `allocated`, an uninitialized `value` that is read before it is written. Returns
  // either `allocated` or a tensor that replaces it.
  at::Tensor Filled(ValueIndex value, at::Tensor allocated);

  const at::Tensor& operator[](ValueIndex value) const { return values_[value]; }
  void Set(ValueIndex value, at::Tensor tensor);
  // Drops what `step` is the last to use.
  void Release(const Step& step);

  Recipe RecipeFor(StorageIndex storage) const;
  // The bytes of data that were generated since Reset returned.
  std::int64_t generated_bytes() const { return generated_bytes_; }
  const Plan& plan() const { return plan_; }
  const Device& device() const { return device_; }

 private:
  bool IsKept(const PlannedStorage& storage) const;
  void FillStorage(const at::Tensor& flat, StorageIndex storage);
  c10::Storage GenerateStorage(StorageIndex storage);
  c10::Storage Prefilled(StorageIndex storage);
  bool CanShare(StorageIndex a, StorageIndex b) const;
  at::Tensor ViewOrGenerate(ValueIndex value, c10::Storage storage) const;

  const Plan& plan_;
  const Device& device_;
  std::uint64_t seed_;
  std::vector<Placement> places_;
  // For each value, its storage if that storage is_viewed; otherwise kNone.
  std::vector<StorageIndex> viewed_;
  std::vector<at::Tensor> values_;
  std::vector<c10::Storage> storages_;  // The live storages that Supply makes views of.
  std::vector<c10::Storage> kept_;      // Inputs that stay between passes.
  std::vector<at::Tensor> blocks_;      // The block of data that each storage is filled with.
  // For each storage, the key in `prefilled_` of the memory that it uses.
  std::vector<StorageIndex> prefilled_owners_;
  std::map<StorageIndex, c10::Storage> prefilled_;  // Generated outputs, kept between passes.
  std::int64_t spare_bytes_;
  std::int64_t generated_bytes_ = 0;
};

// The buffers of a collective's step. In combined mode they are the tensors that the operators
// wrote and will read, and nothing is allocated. In comm-only mode they are newly generated.
IoTensors GenerateIoTensors(const Step& step, Frame& frame);

}  // namespace et
