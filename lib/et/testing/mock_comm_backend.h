#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <span>
#include <string>

#include "et/backend/comm_backend.h"

namespace et {

// A backend that sends nothing. Waiting for a call's Work calls this mock's Wait, so that a test
// can expect launches and waits in one sequence. By default everything succeeds.
class MockCommBackend : public CommBackend {
 public:
  MockCommBackend() {
    ON_CALL(*this, CreateGroups).WillByDefault(::testing::Return(Ok()));
    ON_CALL(*this, Wait).WillByDefault(::testing::Return(Ok()));
    ON_CALL(*this, Launch).WillByDefault([this](const PreparedComm& call, const IoTensors& io) {
      return std::unique_ptr<Work>(std::make_unique<Pending>(*this, call, io));
    });
  }

  std::string Name() const override { return "mock"; }
  MOCK_METHOD(Status, CreateGroups, (std::span<const Group>), (override));
  MOCK_METHOD(Result<std::unique_ptr<Work>>, Launch, (const PreparedComm&, const IoTensors&),
              (override));
  MOCK_METHOD(Status, Wait, (const PreparedComm&, const IoTensors&));

 private:
  class Pending : public Work {
   public:
    Pending(MockCommBackend& backend, PreparedComm call, IoTensors tensors)
        : backend_(backend), call_(std::move(call)), tensors_(std::move(tensors)) {}

    Status Wait() override { return backend_.Wait(call_, tensors_); }

   private:
    MockCommBackend& backend_;
    PreparedComm call_;
    IoTensors tensors_;
  };
};

// Matches a PreparedComm whose collective has this node id.
MATCHER_P(IsCallOf, node, "") { return arg.collective.node == node; }

}  // namespace et
