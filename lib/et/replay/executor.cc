#include "et/replay/executor.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <fmt/format.h>

#include <utility>

#include "et/replay/generate_io_tensors.h"

namespace et {

Executor::Executor(const Plan& plan, const ExecutionContext& context)
    : plan_(plan),
      context_(context),
      frame_(plan, context.device, context.seed),
      in_flight_(context.calls.size()) {
  for (const Step& step : plan.steps) {
    std::optional<OperatorStep>& entry = operators_.emplace_back();
    if (step.kind == Step::Kind::kStandIn) entry.emplace(step, nullptr);
    // The planner asked the same question, so this cannot fail; if it does, `*` throws.
    if (step.kind == Step::Kind::kOperator) {
      entry.emplace(step, *BindOperator(plan.NodeOf(step), context.device));
    }
  }
  if (context.verifies) verifier_.emplace(plan, result_);
}

void Executor::Prepare() {
  context_.progress.Begin("generating inputs");
  frame_.Reset();
  for (std::optional<OperatorStep>& step : operators_) {
    if (step) step->Reset(frame_);
  }
  at::Generator random_numbers = at::detail::getDefaultCPUGenerator();
  random_numbers.set_current_seed(context_.seed);
}

bool Executor::RunPass() {
  // The backward pass is in the trace, so autograd has nothing to record.
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
    if (!RunStep(plan_.steps[index], index)) return false;
  }
  context_.device.Synchronize();
  is_first_pass_ = false;
  verifier_.reset();
  return true;
}

bool Executor::RunStep(const Step& step, std::size_t index) {
  const Node& node = plan_.NodeOf(step);
  if (std::optional<OperatorStep>& op = operators_[index]) {
    context_.progress.Enter(node.id, node.name, /*waits=*/false);
    for (const ValueIndex value : step.supplies) frame_.Supply(value);
    op->Run(frame_, is_first_pass_, result_.findings);
    if (verifier_) verifier_->AfterOperator(step, frame_);
    if (verifier_ && op->runs()) result_.executed.push_back(node.id);
  } else {
    const PreparedComm& call = context_.calls[step.call];
    context_.progress.Enter(call.collective.node, call.description, step.kind == Step::Kind::kWait);
    const Status status = step.kind == Step::Kind::kWait ? Wait(step) : Launch(step);
    if (!status.ok()) {
      result_.findings.Add(Rule::kCollectiveFailed, call.collective.node,
                           fmt::format("{} failed: {}", call.description, status.error().message));
      return false;
    }
  }
  frame_.Release(step);
  return true;
}

Status Executor::Launch(const Step& step) {
  const PreparedComm& call = context_.calls[step.call];
  const IoTensors tensors = GenerateIoTensors(step, frame_);
  if (verifier_) {
    verifier_->BeforeLaunch(step, call, tensors);
    result_.executed.push_back(call.collective.node);
  }
  Result<std::unique_ptr<Work>> work = context_.backend->Launch(call, tensors);
  if (!work.ok()) return work.error();
  in_flight_[step.call] = *std::move(work);
  return Ok();
}

Status Executor::Wait(const Step& step) {
  Status status = std::exchange(in_flight_[step.call], nullptr)->Wait();
  if (status.ok() && verifier_) {
    verifier_->AfterWait(step, context_.calls[step.call], GenerateIoTensors(step, frame_));
  }
  return status;
}

RankResult Executor::Summarize() const {
  RankResult result = result_;
  std::vector<NodeClass> classes = plan_.classes;
  std::map<NodeIndex, std::string> reasons = plan_.reasons;
  for (std::size_t index = 0; index < operators_.size(); ++index) {
    const std::optional<OperatorStep>& op = operators_[index];
    if (!op) continue;
    const NodeIndex node = plan_.steps[index].node;
    const NodeId id = plan_.trace->nodes[node].id;
    if (const std::optional<std::string>& failure = op->failure()) {
      classes[node] = NodeClass::kStoodIn;
      reasons[node] = *failure;
    }
    if (op->replaces_computed_input()) result.substituted.push_back(id);
    if (context_.verifies && classes[node] == NodeClass::kRun && op->got_recorded_inputs()) {
      result.run_as_recorded.push_back(id);
    }
  }
  result.account = CountClasses(classes, plan_.roles);
  for (NodeIndex index = 0; index < std::ssize(classes); ++index) {
    const Node& node = plan_.trace->nodes[index];
    if (classes[index] == NodeClass::kStoodIn) {
      result.findings.Add(Rule::kStoodIn, node.id,
                          fmt::format("{} was stood in: {}", node.name, reasons[index]),
                          std::string(node.name));
    } else if (classes[index] == NodeClass::kSkipped) {
      result.findings.Add(Rule::kSkipped, node.id, fmt::format("{} was skipped", node.name),
                          std::string(node.name));
    }
  }
  if (plan_.trace->findings.Has(Rule::kWorkerIds)) {
    result.findings.Add(Rule::kWorkersMixedIn, std::nullopt,
                        "the nodes of forked DataLoader workers cannot be told from the rank's "
                        "own, and were replayed with them");
  }
  result.predicted_bytes = plan_.cost.peak_bytes;
  return result;
}

}  // namespace et
