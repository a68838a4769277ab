#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "et/backend/comm_backend.h"
#include "et/base/finding.h"
#include "et/driver/request.h"

namespace et {

// Keeps what the collectives of the first pass took and gave. To check them, it gives them the
// inputs that an earlier run saved, and compares their outputs with that run's.
class SavedResults : public CommBackend {
 public:
  SavedResults(std::unique_ptr<CommBackend> real, AccuracyOptions options, int rank);

  // Before the first launch. Fails if the saved calls are not these.
  Status Load(std::span<const PreparedComm> calls);
  Status Save() const;
  const Findings& mismatches() const { return mismatches_; }

  std::string Name() const override { return real_->Name(); }
  Status CreateGroups(std::span<const Group> groups) override {
    return real_->CreateGroups(groups);
  }
  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call, const IoTensors& tensors) override;

 private:
  class Watched;

  std::filesystem::path FileIn(const std::filesystem::path& folder) const;
  void NoteOutputs(std::size_t number, const std::vector<at::Tensor>& outputs);

  std::unique_ptr<CommBackend> real_;
  AccuracyOptions options_;
  int rank_;
  std::span<const PreparedComm> calls_;
  std::vector<IoTensors> expected_;
  std::vector<IoTensors> seen_;
  Findings mismatches_;
};

}  // namespace et
