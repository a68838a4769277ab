#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "et/backend/device.h"
#include "et/base/result.h"
#include "et/ops/op_traits.h"
#include "et/plan/options.h"
#include "et/replay/arguments.h"

namespace et {

// An operator that has been looked up, with its constant arguments converted.
class BoundOperator {
 public:
  virtual ~BoundOperator() = default;

  // `inputs` and `outputs` have one entry for each of the node's recorded tensors, in order. An
  // output that the operator does not return is left undefined. Throws what the operator throws.
  virtual void Call(std::span<const at::Tensor* const> inputs,
                    std::vector<at::Tensor>& outputs) = 0;

  // Why the operator's time differs from its time in the job, such as "ran unfused"; empty if no
  // reason is known. Messages put this text after the operator's name.
  virtual std::string Caveat() const { return ""; }
};

// Looks up the node's operator and converts its arguments. The error says why it cannot run here.
Result<std::unique_ptr<BoundOperator>> BindOperator(const Node& node, const Device& device,
                                                    Rounding rounding = Rounding::kAsRecorded);

// Tells the planner which operators can run, by asking LibTorch's dispatcher.
class TorchCatalog : public OperatorCatalog {
 public:
  explicit TorchCatalog(const Device& device) : device_(device) {}

  Support Check(const Node& node) override;

 private:
  const Device& device_;
};

// Registers a library's custom operators for the rest of the process.
Status LoadOperatorLibrary(const std::filesystem::path& library);

// Adapts a forward or backward attention call that was recorded on the CPU to `kernel`, CUDA's
// efficient attention. The CPU's kernel broadcasts its mask and lets query heads share a key head.
// CUDA's does neither, so the inputs are expanded for it.
std::unique_ptr<BoundOperator> FitToEfficientAttention(const Node& node,
                                                       std::unique_ptr<BoundOperator> kernel);

// Returns an operator that calls `handle` without boxing, which costs a tenth of a tiny operator's
// time. Null unless the operator is ATen's, writes no input, returns one tensor and has one of the
// most common signatures.
std::unique_ptr<BoundOperator> BindUnboxed(const c10::OperatorHandle& handle,
                                           const BoundArguments& arguments);

}  // namespace et
