#include "et/backend/blocking_backend.h"

#include <utility>

namespace et {
namespace {

struct EndedWork : Work {
  Status Wait() override { return Ok(); }
  Completion TakeCompletion() override { return std::move(completion); }

  Completion completion;
};

class BlockingBackend : public CommBackend {
 public:
  explicit BlockingBackend(std::unique_ptr<CommBackend> real) : real_(std::move(real)) {}

  std::string Name() const override { return real_->Name() + ", blocking"; }
  Status CreateGroups(std::span<const Group> groups) override {
    return real_->CreateGroups(groups);
  }

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                       const IoTensors& tensors) override {
    if (IsTransfer(call.collective.kind)) return real_->Launch(call, tensors);
    const PreparedComm barrier{.group = call.group, .membership = call.membership};
    auto ended = std::make_unique<EndedWork>();
    for (const PreparedComm* next : {&barrier, &call, &barrier}) {
      Result<std::unique_ptr<Work>> work =
          real_->Launch(*next, next == &call ? tensors : IoTensors());
      if (!work.ok()) return work;
      if (const Status status = (*work)->Wait(); !status.ok()) return status.error();
      if (next == &call) ended->completion = (*work)->TakeCompletion();
    }
    return std::unique_ptr<Work>(std::move(ended));
  }

 private:
  std::unique_ptr<CommBackend> real_;
};

}  // namespace

std::unique_ptr<CommBackend> MakeBlockingBackend(std::unique_ptr<CommBackend> real) {
  return std::make_unique<BlockingBackend>(std::move(real));
}

}  // namespace et
