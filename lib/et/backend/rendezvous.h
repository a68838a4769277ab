#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <chrono>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/launch/identity.h"

namespace et {

// The store in which the ranks of a run meet. Every wait ends at the time-out, naming the ranks
// that did not come. All ranks must make the same calls in the same order.
class Rendezvous {
 public:
  // Rank 0 serves the store unless the launcher does; on loopback alone if all ranks are local.
  static Result<Rendezvous> Join(const Identity& identity, std::chrono::milliseconds timeout);

  Rendezvous(c10::intrusive_ptr<c10d::Store> store, Identity identity,
             std::chrono::milliseconds timeout);

  // What each rank passed, in order of rank. `purpose` completes "did not ...".
  Result<std::vector<std::string>> AllGather(const std::string& purpose, const std::string& bytes);
  // The same on rank 0. The others get nothing, and do not wait.
  Result<std::vector<std::string>> Gather(const std::string& purpose, const std::string& bytes);
  Status Barrier(const std::string& purpose, std::chrono::milliseconds grace = {});
  // The last call: keeps the store up until no rank needs it.
  Status Leave();

  const c10::intrusive_ptr<c10d::Store>& store() const { return store_; }
  const Identity& identity() const { return identity_; }
  std::chrono::milliseconds timeout() const { return timeout_; }

 private:
  std::vector<std::string> Announce(const std::string& bytes);
  Error Absentees(const std::string& purpose, const std::vector<std::string>& keys,
                  const std::exception& error);

  c10::intrusive_ptr<c10d::Store> store_;
  Identity identity_;
  std::chrono::milliseconds timeout_;
  int round_ = 0;
};

}  // namespace et
