#include "et/replay/executor.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <fmt/format.h>

#include <set>
#include <utility>

#include "et/backend/host_allocator.h"
#include "et/base/text.h"
#include "et/ops/added_ops.h"
#include "et/replay/added_operators.h"
#include "et/rules/families.h"

namespace et {
namespace {

constexpr std::string_view kAdviceOnValues =
    "The trace holds no values, so it is not at fault. If the operator refused integers, record "
    "them as for REPLAY-002; or accept the gap with --expect-failures.";

void AddAssumption(const Plan& plan, const Node& node, const OperatorStep& op,
                   Assumptions& assumptions) {
  AddAssumptionOfCode(plan, node, assumptions);
  if (!IsBuiltIn(node)) {
    ++assumptions[Assumption::kLibraryValues][std::string(node.name)];
  } else if (op.has_generated_needs() || InfoOf(node).work_follows_values ||
             AnyTensor(node.inputs, &RecordedTensor::is_sparse)) {
    ++assumptions[Assumption::kGeneratedValues][std::string(node.name)];
  }
}

// Returns the id to log for the step. The checks expect ascending node ids, so a node that the
// trace lacks (see ops/added_ops.h) uses the id of the last recorded node before it.
NodeId IdInOrder(const Plan& plan, const Step& step) {
  NodeIndex node = step.node;
  while (plan.nodes()[node].is_added()) --node;
  return plan.nodes()[node].id;
}

void AddStreamAssumptions(const Plan& plan, RankResult& result) {
  const std::int64_t operators = result.account.operators.replayed();
  if (!plan.options.uses_streams || operators == 0 || !RanOnGpu(plan.nodes())) return;
  const Source source = plan.program->streams.source;
  if (source == Source::kAssumed) {
    result.assumptions[Assumption::kOneStream]["operators"] = operators;
  }
  for (const StreamStep& step : plan.streams.steps) {
    if (source == Source::kRecorded || step.waits.empty()) continue;
    result.assumptions[Assumption::kStreamWaits]["waits"] += std::ssize(step.waits);
  }
}

}  // namespace

Executor::Executor(const Plan& plan, const ExecutionContext& context)
    : plan_(plan),
      context_(context),
      frame_(plan, context.device, context.seed, context.spare_bytes),
      timer_(plan, context.calls, context.device),
      in_flight_(context.calls.size()),
      completions_(context.calls.size()),
      graphs_(context.captures_graphs ? GraphLaunch::FindAll(plan) : std::vector<GraphLaunch>()) {
  context.device.SetPriorities(plan.streams.steps.empty() ? std::map<int, int>()
                                                          : plan.program->streams.priorities);
  context.device.Apply(plan.program->switches);
  if (context.device.queues_work()) context.progress.set_queues_work();
  operators_.reserve(plan.steps.size());
  AddedOperators added(*plan.program, context.device, context.python, context.progress);
  for (const Step& step : plan.steps) {
    std::optional<OperatorStep>& entry = operators_.emplace_back();
    const Node& node = plan.NodeOf(step);
    if (step.kind == Step::Kind::kStandIn) entry.emplace(step, node, nullptr);
    if (step.kind != Step::Kind::kOperator) continue;
    auto bound = node.is_added() ? added.Bind(step.node) : BindOperator(node, context.device);
    if (bound.ok()) {
      entry.emplace(step, node, *std::move(bound));
    } else {
      entry.emplace(step, node, nullptr).StandIn(bound.error().message);
    }
  }
  if (context.pace != nullptr) pacer_.emplace(plan, *context.pace);
  if (context.verifies) verifier_.emplace(plan, result_, context.uses_exact_shares);
}

void Executor::Prepare() {
  context_.progress.Begin("generating inputs");
  try {
    frame_.Reset();
    for (std::optional<OperatorStep>& step : operators_) {
      if (step) step->Reset(frame_);
    }
  } catch (const c10::OutOfMemoryError& error) {
    FailDevice(Rule::kTooLittleMemory, nullptr, error.what());
  }
  context_.device.Seed(context_.seed);
  Synchronize(nullptr);
}

// Waits for the device. If it has failed, adds a finding at `node` (may be null) and returns false.
bool Executor::Synchronize(const Node* node) {
  const Status idle = context_.device.Synchronize();
  // The host has accepted the operator's shapes, so its kernel can only have refused the values.
  return idle.ok() || FailDevice(node != nullptr ? Rule::kUpsetByValues : Rule::kCrash, node,
                                 idle.error().message);
}

bool Executor::RunPass(const PassOptions& options) {
  if (has_failed_) return false;
  // The backward pass is in the trace, so autograd has nothing to record.
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  timer_.Start(options.detail);
  if (pacer_) pacer_->StartPass();
  try {
    auto graph = graphs_.begin();
    for (std::size_t index = 0; index < plan_.steps.size();) {
      const bool is_graph = graph != graphs_.end() && graph->begin == index;
      if (!(is_graph ? RunGraph(*graph, options) : RunPlainly(index, options))) return false;
      index = is_graph ? graph++->end : index + 1;
    }
  } catch (const c10::Error& error) {
    const Node& node = plan_.NodeOf(plan_.steps[step_]);
    if (dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
        dynamic_cast<const HostMemoryError*>(&error) != nullptr) {
      return FailDevice(Rule::kTooLittleMemory, &node, error.what());
    }
    // An operator that waits for the device raises its own kernel's failure.
    if (is_first_pass() && operators_[step_] && !Synchronize(&node)) return false;
    return FailDevice(Rule::kCrash, &node, error.what());
  }
  if (pacer_) pacer_->WaitFor(plan_.steps.size());
  return EndPass();
}

bool Executor::RunPlainly(std::size_t index, const PassOptions& options) {
  const Step& step = plan_.steps[step_ = index];
  if (pacer_) pacer_->WaitFor(index);
  if (options.before_step) options.before_step(step);
  if (plan_.streams.steps.empty()) return RunStep(step, index);
  EnterStream(index);
  if (!RunStep(step, index)) return false;
  if (plan_.streams.steps[index].is_awaited) context_.device.RecordEvent(index);
  return true;
}

bool Executor::RunGraph(GraphLaunch& graph, const PassOptions& options) {
  // A pass that times or labels each step has to run them one by one.
  if (!graph.is_captured() || options.detail != Detail::kCalls || options.before_step) {
    const bool captures = is_first_pass() && context_.device.queues_work();
    const Frame::State before = captures ? frame_.state() : Frame::State();
    for (std::size_t index = graph.begin; index < graph.end; ++index) {
      if (!RunPlainly(index, options)) return false;
    }
    if (captures) graph.Capture(frame_, before, operators_, context_.device);
    return true;
  }
  if (pacer_) pacer_->WaitFor(step_ = graph.begin);
  const Node& label = plan_.nodes()[graph.label];
  context_.progress.Enter(label.id, label.name, /*waits=*/false);
  const bool has_streams = !plan_.streams.steps.empty();
  if (has_streams) EnterStream(graph.begin);
  graph.Launch(frame_);
  for (std::size_t index = graph.begin; has_streams && index < graph.end; ++index) {
    if (plan_.streams.steps[index].is_awaited) context_.device.RecordEvent(index);
  }
  return true;
}

bool Executor::Complete(std::size_t call) {
  const Completion completion = std::exchange(completions_[call], nullptr);
  if (!completion) return true;
  const PreparedComm& prepared = context_.calls[call];
  context_.progress.Enter(prepared.collective.node, prepared.description, /*waits=*/true);
  const Result<WorkTime> time = completion();
  if (!time.ok()) return FailCall(prepared, time.error());
  timer_.Note(call, *time);
  return true;
}

bool Executor::EndPass() {
  if (stream_ != 0) context_.device.UseStream(stream_ = 0);
  for (const StepIndex last : plan_.streams.joins) context_.device.WaitForEvent(last);
  timer_.Stop();
  for (std::size_t call = 0; call < completions_.size(); ++call) {
    if (!Complete(call)) return false;
  }
  if (!Synchronize(nullptr)) return false;
  ++passes_;
  verifier_.reset();
  return true;
}

void Executor::EnterStream(std::size_t index) {
  const StreamStep& own = plan_.streams.steps[index];
  if (own.stream != stream_) context_.device.UseStream(stream_ = own.stream);
  for (const StepIndex awaited : own.waits) context_.device.WaitForEvent(awaited);
}

bool Executor::RunStep(const Step& step, std::size_t index) {
  if (const std::size_t later = index + 2; later < operators_.size()) {
    Prefetch(&plan_.steps[later], sizeof(Step));
    Prefetch(&operators_[later], sizeof(operators_[later]));
  }
  if (const std::size_t next = index + 1; next < operators_.size() && operators_[next]) {
    operators_[next]->PrefetchCall(plan_.NodeOf(plan_.steps[next]));
  }
  if (operators_[index]) {
    if (!RunOperator(step, index)) return false;
  } else {
    const PreparedComm& call = context_.calls[step.call];
    const bool waits = step.kind == Step::Kind::kWait;
    context_.progress.Enter(call.collective.node, call.description, waits);
    const Status status = waits ? Wait(step, index) : Launch(step, index);
    // On a GPU the error may come from an earlier collective, so check those first.
    for (int earlier = 0; !status.ok() && context_.device.queues_work() && earlier < step.call;
         ++earlier) {
      if (!Complete(earlier)) return false;
    }
    if (!status.ok()) return FailCall(call, status.error());
    if (waits && is_first_pass() && !CheckCall(step)) return false;
  }
  frame_.Release(step);
  return true;
}

bool Executor::RunOperator(const Step& step, std::size_t index) {
  const Node& node = plan_.NodeOf(step);
  OperatorStep& op = *operators_[index];
  context_.progress.Enter(node.id, node.name, /*waits=*/false,
                          op.may_crash_on_values() ? Rule::kUpsetByValues : Rule::kCrash);
  for (const ValueIndex value : step.supplies) frame_.Supply(value);
  timer_.Before(step, index);
  op.Run(frame_, is_first_pass(), result_.findings);
  timer_.After(step, index);
  if (!is_first_pass()) return true;
  // A GPU reports a kernel's failed assertion late. Synchronizing here ties it to this node.
  if (!Synchronize(&node)) return false;
  if (verifier_) verifier_->AfterOperator(step, frame_);
  if (verifier_ && op.runs()) result_.evidence.executed.push_back(IdInOrder(plan_, step));
  return true;
}

Status Executor::Launch(const Step& step, std::size_t index) {
  const PreparedComm& call = context_.calls[step.call];
  const IoTensors tensors = GenerateIoTensors(step, frame_);
  if (verifier_) {
    verifier_->BeforeLaunch(step, call, tensors);
    result_.evidence.executed.push_back(call.collective.node);
  }
  timer_.Before(step, index);
  Result<std::unique_ptr<Work>> work = context_.backend->Launch(call, tensors);
  timer_.After(step, index);
  if (!work.ok()) return work.error();
  in_flight_[step.call] = *std::move(work);
  return Ok();
}

Status Executor::Wait(const Step& step, std::size_t index) {
  const std::unique_ptr<Work> work = std::move(in_flight_[step.call]);
  timer_.Before(step, index);
  Status status = work->Wait();
  timer_.After(step, index);
  if (status.ok()) completions_[step.call] = work->TakeCompletion();
  return status;
}

// Waits for a collective to end, and verifies it. The first pass synchronizes after each operator,
// so without this wait a hung collective would block in a later operator, not time out at its node.
bool Executor::CheckCall(const Step& wait) {
  if (context_.device.queues_work() && !Complete(wait.call)) return false;
  if (verifier_) {
    verifier_->AfterWait(wait, context_.calls[wait.call], GenerateIoTensors(wait, frame_));
  }
  return true;
}

bool Executor::FailCall(const PreparedComm& call, const Error& error) {
  // NCCL allocates buffers when it first uses an algorithm, and has no error type for a failure.
  constexpr std::int64_t kLeastForNccl = std::int64_t{256} << 20;
  const std::optional<DeviceMemory> memory = context_.device.OwnMemory();
  if (is_first_pass() && memory && memory->available > 0 && memory->available < kLeastForNccl) {
    return FailDevice(Rule::kTooLittleMemory, nullptr,
                      fmt::format("{} failed with only {} free for NCCL's buffers",
                                  call.description, FormatBytes(memory->available)));
  }
  result_.findings.Add(Rule::kCollectiveFailed, call.collective.node,
                       fmt::format("{} failed: {}", call.description, error.message));
  has_failed_ = true;
  return false;
}

bool Executor::FailDevice(Rule rule, const Node* node, std::string_view reason) {
  const bool is_full = rule == Rule::kTooLittleMemory;
  result_.findings.Add(
      rule, node != nullptr ? std::optional(node->id) : std::nullopt,
      fmt::format("the device {}{}: {}", is_full ? "ran out of memory" : "failed",
                  node != nullptr ? fmt::format(" in {}", node->name) : "", FirstLine(reason)));
  has_failed_ = true;
  return false;
}

RankResult Executor::Summarize() const {
  RankResult result = result_;
  std::vector<NodeClass> classes = plan_.classes;
  std::map<NodeIndex, std::string> reasons = plan_.reasons;
  std::set<NodeIndex> refused;
  for (std::size_t index = 0; index < operators_.size(); ++index) {
    const std::optional<OperatorStep>& op = operators_[index];
    if (!op) continue;
    const NodeIndex node = plan_.steps[index].node;
    const Node& recorded = plan_.nodes()[node];
    const NodeId id = recorded.id;
    if (const std::optional<std::string>& failure = op->failure()) {
      classes[node] = NodeClass::kStoodIn;
      reasons[node] = *failure;
      if (op->rejected_generated_values()) refused.insert(node);
    }
    if (op->runs()) AddAssumption(plan_, recorded, *op, result.assumptions);
    if (const std::string caveat = op->Caveat(); !caveat.empty()) {
      const std::string name(recorded.name);
      result.findings.Add(Rule::kTimeNotTheJobs, id,
                          fmt::format("{} {}, so its time is not the job's", name, caveat), name);
    }
    if (op->replaces_computed_input()) result.substituted.push_back(id);
    if (context_.verifies && classes[node] == NodeClass::kRun && op->got_recorded_inputs()) {
      result.evidence.run_as_recorded.push_back(id);
    }
  }
  for (const GraphLaunch& graph : graphs_) {
    if (graph.is_captured() || passes_ == 0) continue;
    result.findings.Add(Rule::kTimeNotTheJobs, plan_.nodes()[graph.label].id,
                        "a CUDA graph ran operator by operator, so its time is not the job's",
                        "CUDA graph");
  }
  result.account = CountClasses(plan_, classes);
  for (NodeIndex index = 0; index < std::ssize(classes); ++index) {
    const Node& node = plan_.nodes()[index];
    if (classes[index] == NodeClass::kStoodIn) {
      Finding finding =
          StandInFinding(Rule::kStoodIn, *plan_.program, index,
                         fmt::format("{} was stood in: {}", node.name, reasons[index]));
      if (refused.contains(index)) finding.advice = kAdviceOnValues;
      result.findings.Add(std::move(finding));
    } else if (classes[index] == NodeClass::kSkipped) {
      result.findings.Add(Rule::kSkipped, node.id, fmt::format("{} was skipped", node.name),
                          std::string(node.name));
    }
  }
  if (plan_.program->findings.Has(Rule::kWorkerIds)) {
    result.findings.Add(Rule::kWorkersMixedIn, std::nullopt,
                        "the nodes of forked DataLoader workers cannot be told from the rank's "
                        "own, and were replayed with them");
  }
  if (plan_.options.mode != Mode::kComm) {
    result.findings.Merge(JudgeWork(HiddenWorkOf(plan_), JudgedAt::kReplay));
  }
  plan_.program->Locate(result.findings);
  AddStreamAssumptions(plan_, result);
  if (passes_ > 1) result.memory.generated_in_pass = frame_.generated_bytes();
  result.setup.streams = plan_.streams.count;
  result.memory.predicted = plan_.cost.peak_bytes;
  return result;
}

}  // namespace et
