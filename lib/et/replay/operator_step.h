#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "et/replay/frame.h"
#include "et/replay/operators.h"
#include "et/replay/output_check.h"

namespace et {

// A long plan outgrows the cache, and waiting for its data would be a quarter of a tiny operator.
inline void Prefetch(const void* data, std::size_t bytes) {
  constexpr std::size_t kLine = 64;
  for (std::size_t at = 0; at < bytes; at += kLine) {
    __builtin_prefetch(static_cast<const char*>(data) + at);
  }
}

// Runs one operator of a plan. Every pass computes the same, so the first one looks at the data
// and decides what has to be mended, and later passes only repeat that.
class OperatorStep {
 public:
  // A step that is stood in by the plan has no operator.
  OperatorStep(const Step& step, const Node& node, std::unique_ptr<BoundOperator> op);

  // Regenerates the substituted inputs; call it before each pass.
  void Reset(const Frame& frame);
  void PrefetchCall(const Node& node) const {
    constexpr std::size_t kSmallCallBytes = 256;
    if (runs()) Prefetch(operator_.get(), kSmallCallBytes);
    Prefetch(&node, 1);
  }

  // Throws only when the device has failed or is full.
  void Run(Frame& frame, bool is_first_pass, Findings& findings);

  void StandIn(std::string reason);
  std::string Caveat() const { return runs() ? operator_->Caveat() : ""; }
  // Why the operator was stood in after all; empty if it runs.
  const std::optional<std::string>& failure() const { return failure_; }
  bool runs() const { return operator_ != nullptr; }
  bool replaces_computed_input() const { return replaces_computed_input_; }
  bool refused_our_values() const { return refused_our_values_; }
  bool trusts_integers() const { return trusts_integers_; }
  bool has_generated_needs() const;
  bool got_recorded_inputs() const { return got_recorded_inputs_; }

 private:
  struct Replacement {
    InputNeed need;
    at::Tensor tensor;
  };

  void CheckInputs(const Frame& frame);
  void CheckOutputs(const Frame& frame, std::span<const at::Tensor> outputs, Findings& findings);
  void Call(const Frame& frame, std::vector<at::Tensor>& outputs);
  void Substitute(const InputNeed& need, const Frame& frame);
  bool RetryWithOtherValues(const Frame& frame, std::vector<at::Tensor>& outputs);
  bool RefusesAnyValues(const Frame& frame, std::string_view refusal);
  void RunFirst(const Frame& frame, std::vector<at::Tensor>& outputs, Findings& findings);
  at::Tensor GenerateFor(const InputNeed& need, const Frame& frame) const;

  const Step* step_;
  std::unique_ptr<BoundOperator> operator_;
  std::vector<Replacement> replacements_;
  std::vector<Repair> repairs_;  // For each output; empty if none needs any.
  std::optional<std::string> failure_;
  bool replaces_computed_input_ = false;
  bool got_recorded_inputs_ = true;
  bool refused_our_values_ = false;
  bool trusts_integers_;
};

}  // namespace et
