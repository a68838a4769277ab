#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <vector>

#include "et/backend/device.h"
#include "et/plan/plan.h"
#include "et/replay/placement.h"
#include "et/tensors/generator.h"

namespace et {

// The tensors of a replay in progress, by the plan's value numbers.
class Frame {
 public:
  // Allocates nothing. `plan` and `device` must outlive the frame. It may keep `spare_bytes` more
  // than the plan predicts, so that passes after the first need not fill stand-ins.
  Frame(const Plan& plan, const Device& device, std::uint64_t seed, std::int64_t spare_bytes = 0);

  // Brings the inputs to the state in which every pass starts, so that all passes compute the
  // same and nothing drifts towards overflow. With storage recycling only tiny inputs are made
  // here.
  void Reset();

  // Makes `value` if it is not there: a view of the storage that an earlier step made, or of one
  // with generated data.
  const at::Tensor& Supply(ValueIndex value);
  // A tensor of the recorded shape for an output of `step` that it did not deliver.
  at::Tensor StandIn(const Step& step, ValueIndex output);
  // What takes the place of `allocated`, a new `value` that is read before it is written.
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
  c10::Storage FilledBeforehand(StorageIndex storage);
  bool CanShare(StorageIndex a, StorageIndex b) const;
  at::Tensor ViewOrGenerate(ValueIndex value, c10::Storage storage) const;

  const Plan& plan_;
  const Device& device_;
  std::uint64_t seed_;
  std::vector<Placement> places_;
  std::vector<StorageIndex> viewed_;  // For each value, its storage if others are supplied from it.
  std::vector<at::Tensor> values_;
  std::vector<c10::Storage> storages_;  // Those that values are supplied from, while they are live.
  std::vector<c10::Storage> kept_;      // Inputs that stay between passes.
  std::vector<at::Tensor> blocks_;      // What each storage is filled with.
  std::vector<StorageIndex> lenders_;   // For each stand-in, the one whose memory it uses.
  std::map<StorageIndex, c10::Storage> stand_ins_;  // Those that have memory of their own.
  std::int64_t spare_bytes_;
  std::int64_t generated_bytes_ = 0;
};

}  // namespace et
