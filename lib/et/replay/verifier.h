#pragma once

#include <vector>

#include "et/backend/comm_backend.h"
#include "et/driver/rank_result.h"
#include "et/replay/frame.h"

namespace et {

// Computes checksums and digests of one pass's tensors, for the conformance checks to compare.
class Verifier {
 public:
  Verifier(const Plan& plan, RankResult& result, bool uses_exact_shares = false);

  void AfterOperator(const Step& step, const Frame& frame);
  void BeforeLaunch(const Step& step, const PreparedComm& call, const IoTensors& tensors);
  void AfterWait(const Step& step, const PreparedComm& call, const IoTensors& tensors);

 private:
  void CheckSharesComputeStorage(const Step& step, std::span<const ValueIndex> values,
                                 std::span<const at::Tensor> tensors);

  const Plan& plan_;
  RankResult& result_;
  bool uses_exact_shares_;
  std::vector<const void*> produced_;  // The StorageImpl of each storage that an operator made.
};

}  // namespace et
