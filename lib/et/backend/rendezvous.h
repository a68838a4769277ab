#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <chrono>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/launch/identity.h"

namespace et {

// The c10d store through which the ranks of a run exchange data. A wait that times out names the
// ranks that did not arrive. All ranks must make the same calls in the same order.
class Rendezvous {
 public:
  // Connects to the store, which rank 0 serves unless the launcher does. If all ranks are local,
  // rank 0 listens only on loopback.
  static Result<Rendezvous> Join(const Identity& identity, std::chrono::milliseconds timeout);

  Rendezvous(c10::intrusive_ptr<c10d::Store> store, Identity identity,
             std::chrono::milliseconds timeout);

  // Returns each rank's `bytes`, in rank order. `purpose` completes the error "rank N did not ...".
  Result<std::vector<std::string>> AllGather(const std::string& purpose, const std::string& bytes);
  // Rank 0 gets the same result as from AllGather. Other ranks get an empty list and do not wait.
  Result<std::vector<std::string>> Gather(const std::string& purpose, const std::string& bytes);
  Status Barrier(const std::string& purpose, std::chrono::milliseconds grace = {});
  // Call this last. Rank 0 blocks until all ranks have called it, to keep the store up for them.
  Status Leave();

  const c10::intrusive_ptr<c10d::Store>& store() const { return store_; }
  const Identity& identity() const { return identity_; }
  std::chrono::milliseconds timeout() const { return timeout_; }

 private:
  std::vector<std::string> Announce(const std::string& bytes);
  Error ExplainFailedWait(const std::string& purpose, const std::vector<std::string>& keys,
                          const std::exception& error);

  c10::intrusive_ptr<c10d::Store> store_;
  Identity identity_;
  std::chrono::milliseconds timeout_;
  int round_ = 0;
};

}  // namespace et
