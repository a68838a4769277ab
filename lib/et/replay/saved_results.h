#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "et/backend/wrappers.h"
#include "et/base/finding.h"
#include "et/driver/request.h"

namespace et {

// Keeps the inputs and outputs of the first pass's collectives. When checking, it replaces their
// inputs with those that an earlier run saved, and compares their outputs with that run's.
class SavedResults : public BackendWrapper {
 public:
  SavedResults(std::unique_ptr<CommBackend> real, AccuracyOptions options, int rank);

  // Call it before the first launch. Fails if the saved file is for other calls.
  Status Load(std::span<const PreparedComm> calls);
  Status Save() const;
  const Findings& mismatches() const { return mismatches_; }

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call, const IoTensors& tensors) override;

 private:
  std::filesystem::path FileIn(const std::filesystem::path& folder) const;
  void NoteOutputs(std::size_t number, const std::vector<at::Tensor>& outputs);

  AccuracyOptions options_;
  int rank_;
  std::span<const PreparedComm> calls_;
  std::vector<IoTensors> expected_;
  std::vector<IoTensors> seen_;
  Findings mismatches_;
};

}  // namespace et
