#include "et/backend/wrappers.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <torch/csrc/distributed/c10d/Types.hpp>

namespace et {
namespace {

struct EndedWork : Work {
  Status Wait() override { return Ok(); }
  Completion TakeCompletion() override { return std::move(completion); }

  Completion completion;
};

struct WorkWithAction : Work {
  Status Wait() override {
    Status status = real->Wait();
    if (status.ok()) action();
    return status;
  }
  Completion TakeCompletion() override { return real->TakeCompletion(); }

  std::unique_ptr<Work> real;
  std::function<void()> action;
};

class BlockingBackend : public BackendWrapper {
 public:
  using BackendWrapper::BackendWrapper;

  std::string Name() const override { return real().Name() + ", blocking"; }

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                       const IoTensors& tensors) override {
    if (IsTransfer(call.collective.kind)) return real().Launch(call, tensors);
    const PreparedComm barrier{.group = call.group, .membership = call.membership};
    Completion completion;
    for (const PreparedComm* next : {&barrier, &call, &barrier}) {
      Result<std::unique_ptr<Work>> work =
          real().Launch(*next, next == &call ? tensors : IoTensors());
      if (!work.ok()) return work;
      if (const Status status = (*work)->Wait(); !status.ok()) return status.error();
      if (next == &call) completion = (*work)->TakeCompletion();
    }
    return MakeEndedWork(std::move(completion));
  }
};

// Returns a placeholder argument. Any custom class will do: the observer records all as "<Object>".
c10::IValue AnyObject() { return c10::make_intrusive<c10d::ReduceOp>(); }

c10::IValue AsType(const c10::TypePtr& type, const std::vector<at::Tensor>& tensors) {
  const auto list = type->cast<c10::ListType>();
  if (list == nullptr) return tensors.empty() ? at::Tensor() : tensors.front();
  if (list->getElementType()->cast<c10::ListType>() == nullptr) return tensors;
  return tensors.empty() ? std::vector<std::vector<at::Tensor>>()
                         : std::vector<std::vector<at::Tensor>>{tensors};
}

c10::IValue RecordedArgument(const c10::Argument& argument, const C10dOperator& form,
                             const Collective& call, const IoTensors& tensors) {
  const std::string& name = argument.name();
  if (name == form.outputs) return AsType(argument.type(), tensors.outputs);
  if (name == form.inputs || name == "tensor") {
    return AsType(argument.type(), tensors.inputs.empty() && form.outputs.empty() ? tensors.outputs
                                                                                  : tensors.inputs);
  }
  if (name == "input_split_sizes") return call.in_splits;
  if (name == "output_split_sizes") return call.out_splits;
  if (name == "root_rank" || name == "src" || name == "dst") {
    return call.root.value_or(call.peer.value_or(0));
  }
  if (name == "tag") return call.tag;
  switch (argument.type()->kind()) {
    case c10::TypeKind::ClassType:
      return AnyObject();
    case c10::TypeKind::BoolType:
      return true;
    case c10::TypeKind::IntType:
      return 0;
    case c10::TypeKind::ListType:
      return std::vector<std::int64_t>();
    default:
      return {};
  }
}

// Keeps the backend's copies and sums in Wait out of the trace, as they aren't the job's operators.
class UnrecordedWait : public Work {
 public:
  explicit UnrecordedWait(std::unique_ptr<Work> work) : work_(std::move(work)) {}

  Status Wait() override {
    const at::DisableRecordFunctionGuard unrecorded;
    return work_->Wait();
  }
  Completion TakeCompletion() override { return work_->TakeCompletion(); }

 private:
  std::unique_ptr<Work> work_;
};

class RecordedBackend : public BackendWrapper {
 public:
  using BackendWrapper::BackendWrapper;

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                       const IoTensors& tensors) override {
    const C10dOperator& form = Describe(call.collective.kind).operators.front();
    const auto op = c10::Dispatcher::singleton().findSchema({std::string(form.name), ""});
    c10::Stack arguments;
    at::RecordFunction node(at::RecordScope::FUNCTION);
    if (node.isActive() && op) {
      for (const c10::Argument& argument : op->schema().arguments()) {
        arguments.push_back(RecordedArgument(argument, form, call.collective, tensors));
      }
      node.before(std::cref(op->schema()),
                  c10::ArrayRef<const c10::IValue>(arguments.data(), arguments.size()));
      c10::Stack results(op->schema().returns().size(), AnyObject());
      if (results.size() > 1) results.front() = arguments.front();
      node.setOutputs(std::move(results));
    }
    Result<std::unique_ptr<Work>> work = real().Launch(call, tensors);
    if (!work.ok()) return work;
    return std::unique_ptr<Work>(std::make_unique<UnrecordedWait>(*std::move(work)));
  }
};

}  // namespace

std::unique_ptr<Work> MakeEndedWork(Completion completion) {
  auto ended = std::make_unique<EndedWork>();
  ended->completion = std::move(completion);
  return ended;
}

std::unique_ptr<Work> RunAfterWait(std::unique_ptr<Work> work, std::function<void()> action) {
  auto wrapped = std::make_unique<WorkWithAction>();
  wrapped->real = std::move(work);
  wrapped->action = std::move(action);
  return wrapped;
}

std::unique_ptr<CommBackend> MakeBlockingBackend(std::unique_ptr<CommBackend> real) {
  return std::make_unique<BlockingBackend>(std::move(real));
}

std::unique_ptr<CommBackend> MakeRecordedBackend(std::unique_ptr<CommBackend> real) {
  return std::make_unique<RecordedBackend>(std::move(real));
}

}  // namespace et
