#include "et/backend/rendezvous.h"

#include <fmt/format.h>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <utility>

#include "et/base/text.h"
#include "et/launch/sockets.h"

namespace et {

Result<Rendezvous> Rendezvous::Join(const Identity& identity, std::chrono::milliseconds timeout) {
  c10d::TCPStoreOptions options;
  options.port = identity.store_port;
  options.isServer = identity.rank == 0 && !identity.store_is_hosted;
  options.waitWorkers = false;
  options.timeout = timeout;
  options.masterListenFd = identity.store_socket;
  // Use loopback even if a launcher's MASTER_ADDR is this machine's external name.
  const bool is_loopback = identity.is_single_machine() && !identity.store_is_hosted;
  if (options.isServer && is_loopback && !identity.store_socket) {
    Result<Listener> listener = ListenOnLoopback(identity.store_port);
    if (!listener.ok()) return listener.error();
    options.masterListenFd = listener->socket.Release();
  }
  const std::string host = is_loopback ? "127.0.0.1" : identity.store_host;
  try {
    auto store = c10::make_intrusive<c10d::TCPStore>(host, options);
    // Each run gets its own key prefix, because a launcher's store outlives this program and a
    // script may run the program again.
    const std::int64_t run =
        store->add(fmt::format("{}/runs/{}", identity.key_prefix, identity.rank), 1);
    const std::string prefix = fmt::format("{}/{}", identity.key_prefix, run);
    return Rendezvous(c10::make_intrusive<c10d::PrefixStore>(prefix, std::move(store)), identity,
                      timeout);
  } catch (const std::exception& error) {
    return MachineError(fmt::format("rank {} cannot {} the store at {}:{}: {}", identity.rank,
                                    options.isServer ? "serve" : "reach rank 0 and", host,
                                    identity.store_port, FirstLine(error.what())));
  }
}

Rendezvous::Rendezvous(c10::intrusive_ptr<c10d::Store> store, Identity identity,
                       std::chrono::milliseconds timeout)
    : store_(std::move(store)), identity_(std::move(identity)), timeout_(timeout) {}

std::vector<std::string> Rendezvous::Announce(const std::string& bytes) {
  ++round_;
  std::vector<std::string> keys;
  keys.reserve(identity_.world_size);
  for (int rank = 0; rank < identity_.world_size; ++rank) {
    keys.push_back(fmt::format("round/{}/{}", round_, rank));
  }
  // The store refuses a message over 8 MiB, but lets a value grow past that by appending.
  constexpr std::size_t kPiece = 4U << 20U;
  const std::string& own = keys[identity_.rank];
  for (std::size_t at = 0; at < bytes.size(); at += kPiece) {
    const std::string_view piece = std::string_view(bytes).substr(at, kPiece);
    store_->append(own + "/data", {piece.begin(), piece.end()});
  }
  store_->set(own, std::string("here"));
  return keys;
}

Error Rendezvous::ExplainFailedWait(const std::string& purpose,
                                    const std::vector<std::string>& keys,
                                    const std::exception& error) {
  try {
    std::vector<int> absent;
    for (int rank = 0; rank < std::ssize(keys); ++rank) {
      if (!store_->check({keys[rank]})) absent.push_back(rank);
    }
    if (!absent.empty()) {
      return TraceError(fmt::format("{} did not {} within {:g} s", ListRanks(absent), purpose,
                                    std::chrono::duration<double>(timeout_).count()));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The store is gone, which the error below reports.
  }
  return TraceError(fmt::format(
      "lost the store, which {} serves, while waiting for the ranks to {}: {}",
      identity_.store_is_hosted ? identity_.launcher : "rank 0", purpose, FirstLine(error.what())));
}

Result<std::vector<std::string>> Rendezvous::AllGather(const std::string& purpose,
                                                       const std::string& bytes) {
  std::vector<std::string> keys;
  try {
    keys = Announce(bytes + '.');  // The dot ensures that the data key exists.
    store_->wait(keys, timeout_);
    std::vector<std::string> gathered;
    for (const std::string& key : keys) {
      gathered.push_back(store_->get_to_str(key + "/data"));
      gathered.back().pop_back();
    }
    return gathered;
  } catch (const std::exception& error) {
    return ExplainFailedWait(purpose, keys, error);
  }
}

Result<std::vector<std::string>> Rendezvous::Gather(const std::string& purpose,
                                                    const std::string& bytes) {
  if (identity_.rank == 0) return AllGather(purpose, bytes);
  try {
    Announce(bytes + '.');
    return std::vector<std::string>();
  } catch (const std::exception& error) {
    return ExplainFailedWait(purpose, {}, error);
  }
}

Status Rendezvous::Barrier(const std::string& purpose, std::chrono::milliseconds grace) {
  std::vector<std::string> keys;
  try {
    keys = Announce("");
    store_->wait(keys, timeout_ + grace);
    return Ok();
  } catch (const std::exception& error) {
    return ExplainFailedWait(purpose, keys, error);
  }
}

Status Rendezvous::Leave() {
  const auto gathered = Gather("finish", "");
  return gathered.ok() ? Ok() : gathered.error();
}

}  // namespace et
