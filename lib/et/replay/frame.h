#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <utility>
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
  // Allocates no tensor. `plan` and `device` must outlive the frame. The frame may exceed the
  // plan's predicted memory by `spare_bytes` to cache generated outputs, so that only the first
  // pass has to fill them.
  Frame(const Plan& plan, const Device& device, std::uint64_t seed, std::int64_t spare_bytes = 0);

  // Restores the inputs to their initial data, so that all passes compute the same and no value
  // drifts towards overflow. With `recycle_storages`, only tiny inputs are created here.
  void Reset();

  // Returns the tensor of `value`. If there is none yet, creates it as a view of the storage that
  // an earlier step made, or of a new storage with generated data.
  const at::Tensor& Supply(ValueIndex value);
  // A generated tensor of the recorded shape, for an output that `step` did not produce.
  at::Tensor StandIn(const Step& step, ValueIndex output);
  // Fills `allocated`, the uninitialized tensor of `value`, because the plan reads it before
  // writing it. Returns either `allocated` or an already filled replacement.
  at::Tensor Filled(ValueIndex value, at::Tensor allocated);

  const at::Tensor& operator[](ValueIndex value) const { return values_[value]; }
  void Set(ValueIndex value, at::Tensor tensor);
  // Releases the tensors and storages whose last use is `step`.
  void Release(const Step& step);

  // All that a step can change, so that steps can be undone, or applied without running them.
  struct State {
    std::vector<at::Tensor> values;
    std::vector<c10::Storage> storages;
  };
  State state() const { return {values_, storages_}; }
  void Restore(State state) {
    values_ = std::move(state.values);
    storages_ = std::move(state.storages);
  }
  void SetStorage(StorageIndex index, c10::Storage storage) {
    storages_[index] = std::move(storage);
  }
  // Whether the storage is an input that has one address in all passes.
  bool IsKept(const PlannedStorage& storage) const;

  Recipe RecipeFor(StorageIndex storage) const;
  // The bytes of data that were generated since Reset returned.
  std::int64_t generated_bytes() const { return generated_bytes_; }
  const Plan& plan() const { return plan_; }
  const Device& device() const { return device_; }

 private:
  void FillStorage(const at::Tensor& flat, StorageIndex storage);
  c10::Storage GenerateStorage(StorageIndex storage);
  c10::Storage Prefilled(StorageIndex storage);
  bool CanShare(StorageIndex a, StorageIndex b) const;
  at::Tensor ViewOrGenerate(ValueIndex value, c10::Storage storage) const;

  const Plan& plan_;
  const Device& device_;
  std::uint64_t seed_;
  std::vector<Placement> places_;
  // For each value, its storage if Supply makes views of that storage; otherwise kNone.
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

// Returns the tensors for a collective's step. When operators are replayed too, these are the
// tensors that they wrote and will read, and nothing is allocated. In comm-only mode they are new.
IoTensors GenerateIoTensors(const Step& step, Frame& frame);

}  // namespace et
