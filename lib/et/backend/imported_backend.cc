#include "et/backend/platform.h"

#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>

#include <utility>
#include <vector>

#include "et/backend/plain_work.h"
#include "et/backend/rendezvous.h"
#include "et/backend/wrappers.h"

namespace et {
namespace {

class ImportedBackend : public CommBackend {
 public:
  ImportedBackend(std::string name, PythonHost& python, const Rendezvous& rendezvous)
      : name_(std::move(name)), python_(python), rendezvous_(rendezvous) {}

  std::string Name() const override { return name_; }

  Status CreateGroups(std::span<const Group> groups) override {
    std::vector<std::vector<int>> members;
    for (const Group& group : groups) members.push_back(group.members);
    const auto names =
        python_.CreateGroups(name_, members, rendezvous_.identity(), rendezvous_.timeout());
    if (!names.ok()) return names.error();
    return Guarded([&] {
      for (const std::string& name : *names) {
        groups_.push_back(name.empty() ? nullptr : c10d::resolve_process_group(name));
      }
      return Ok();
    });
  }

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                       const IoTensors& tensors) override {
    return Guarded([&]() -> Result<std::unique_ptr<Work>> {
      if (call.is_self_transfer()) return self_transfers_.Launch(call, tensors);
      // A list all-to-all runs as a ByteExchange too, because many backends lack it.
      const bool as_bytes =
          !IsPlainReduction(call) || call.collective.kind == CollectiveKind::kAllToAll;
      auto work = std::make_unique<PlainWork>();
      work->Start(*groups_.at(call.group), call, tensors, as_bytes);
      return std::unique_ptr<Work>(std::move(work));
    });
  }

 private:
  std::string name_;
  PythonHost& python_;
  const Rendezvous& rendezvous_;
  std::vector<c10::intrusive_ptr<c10d::ProcessGroup>> groups_;
  SelfTransfers self_transfers_;
};

}  // namespace

std::unique_ptr<CommBackend> MakeImportedBackend(std::string name, PythonHost& python,
                                                 const Rendezvous& rendezvous) {
  return std::make_unique<ImportedBackend>(std::move(name), python, rendezvous);
}

}  // namespace et
