#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "et/replay/frame.h"
#include "et/replay/operators.h"
#include "et/replay/output_check.h"

namespace et {

// Loads `data` into the CPU cache. A long plan does not fit in the cache, and without prefetching
// the misses would take a quarter of a tiny operator's time.
inline void Prefetch(const void* data, std::size_t bytes) {
  constexpr std::size_t kLine = 64;
  for (std::size_t at = 0; at < bytes; at += kLine) {
    __builtin_prefetch(static_cast<const char*>(data) + at);
  }
}

// Runs one operator of a plan. Every pass computes the same, so the first pass decides which inputs
// to replace and which outputs to repair, and later passes only repeat those decisions.
class OperatorStep {
 public:
  // `op` is null for a stand-in: a step that runs nothing and generates its outputs.
  OperatorStep(const Step& step, const Node& node, std::unique_ptr<BoundOperator> op);

  // Regenerates the substituted inputs; call it before each pass.
  void Reset(const Frame& frame);
  void PrefetchCall(const Node& node) const {
    constexpr std::size_t kSmallCallBytes = 256;
    if (runs()) Prefetch(operator_.get(), kSmallCallBytes);
    Prefetch(&node, 1);
  }

  // Runs the step and stores its outputs in `frame`. Throws only if the device fails or is full.
  void Run(Frame& frame, bool is_first_pass, Findings& findings);

  // As Run in a later pass, but any failure throws and changes nothing about the step.
  void RunOrThrow(Frame& frame);

  void StandIn(std::string reason);
  std::string Caveat() const { return runs() ? operator_->Caveat() : ""; }
  // Why the step became a stand-in although the plan meant to run it; otherwise empty.
  const std::optional<std::string>& failure() const { return failure_; }
  bool runs() const { return operator_ != nullptr; }
  bool replaces_computed_input() const { return replaces_computed_input_; }
  bool rejected_generated_values() const { return rejected_generated_values_; }
  bool may_crash_on_values() const { return may_crash_on_values_; }
  bool has_generated_needs() const;
  // The inputs that were generated in place of the frame's. Reset makes new ones.
  std::vector<at::Tensor> substitutes() const;
  bool got_recorded_inputs() const { return got_recorded_inputs_; }

 private:
  struct Replacement {
    InputNeed need;
    at::Tensor tensor;
  };

  void CheckInputs(const Frame& frame);
  void CheckOutputs(const Frame& frame, std::span<const at::Tensor> outputs, Findings& findings);
  void Call(const Frame& frame, std::vector<at::Tensor>& outputs);
  void StoreOutputs(Frame& frame, std::vector<at::Tensor>& outputs);
  void Substitute(const InputNeed& need, const Frame& frame);
  bool RetryWithOtherValues(const Frame& frame, std::vector<at::Tensor>& outputs);
  bool FailsOnMetaTensors(const Frame& frame, std::string_view refusal);
  void RunFirst(const Frame& frame, std::vector<at::Tensor>& outputs, Findings& findings);
  at::Tensor GenerateFor(const InputNeed& need, const Frame& frame) const;

  const Step* step_;
  std::unique_ptr<BoundOperator> operator_;
  std::vector<Replacement> replacements_;
  std::vector<Repair> repairs_;  // For each output; empty if no output needs a repair.
  std::optional<std::string> failure_;
  bool replaces_computed_input_ = false;
  bool got_recorded_inputs_ = true;
  bool rejected_generated_values_ = false;
  bool may_crash_on_values_;
};

}  // namespace et
