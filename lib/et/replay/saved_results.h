#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "et/backend/wrappers.h"
#include "et/base/finding.h"
#include "et/driver/request.h"

namespace et {

// A backend wrapper that keeps the inputs and outputs of the first pass's collectives. With
// `check_against`, it feeds them the inputs that an earlier run saved, and compares the outputs.
class SavedResults : public BackendWrapper {
 public:
  SavedResults(std::unique_ptr<CommBackend> real, AccuracyOptions options, int rank);

  // Reads the `check_against` file, if any; fails if it holds other calls. Call it before Launch.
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
