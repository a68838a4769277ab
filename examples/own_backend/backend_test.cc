// Holds a backend to the contract. Put your own in place of this one, which leaves the work to
// Gloo.

#include "et/backend/gloo_backend.h"
#include "et/testing/backend_contract.h"

namespace {

class MyBackend : public et::CommBackend {
 public:
  explicit MyBackend(const et::Rendezvous& rendezvous) : gloo_(et::MakeGlooBackend(rendezvous)) {}

  std::string Name() const override { return "mine"; }

  et::Status CreateGroups(std::span<const et::Group> groups) override {
    return gloo_->CreateGroups(groups);
  }

  et::Result<std::unique_ptr<et::Work>> Launch(const et::PreparedComm& call,
                                               const et::IoTensors& tensors) override {
    return gloo_->Launch(call, tensors);
  }

 private:
  std::unique_ptr<et::CommBackend> gloo_;
};

struct MyRanks {
  static constexpr int kCount = 3;
  static auto MakeBackend(const et::Rendezvous& rendezvous) {
    return std::make_unique<MyBackend>(rendezvous);
  }
};

}  // namespace

namespace et::contract {
INSTANTIATE_TYPED_TEST_SUITE_P(Mine, BackendContract, MyRanks);
}  // namespace et::contract
