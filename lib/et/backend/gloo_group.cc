#include "et/backend/gloo_group.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "et/base/text.h"
#include "et/launch/sockets.h"

namespace et {
namespace {

using Gloo = c10d::ProcessGroupGloo;

using NetworkDevices = std::vector<std::shared_ptr<gloo::transport::Device>>;

std::vector<std::string> NamedInterfaces(const Identity& identity) {
  if (identity.is_single_machine()) return {};
  return SplitAtCommas(ProcessEnvironment()["GLOO_SOCKET_IFNAME"]);
}

// Returns this rank's local address on its route to the store or, if that is loopback, to a remote
// rank. Debian and Ubuntu resolve a machine's own name to 127.0.1.1, which others cannot reach.
std::optional<std::string> ReachableAddress(const Rendezvous& rendezvous) {
  const Identity& identity = rendezvous.identity();
  const auto key = [](int rank) { return "address/" + std::to_string(rank); };
  std::optional<std::string> own = LocalAddressTowards(identity.store_host);
  rendezvous.store()->set(key(identity.rank), own.value_or(""));
  for (int rank = identity.world_size; own && IsLoopback(*own) && rank-- > 0;) {
    const std::string theirs = rendezvous.store()->get_to_str(key(rank));
    if (!theirs.empty() && !IsLoopback(theirs)) own = LocalAddressTowards(theirs);
  }
  return own;
}

NetworkDevices OpenNetworkDevices(const Rendezvous& rendezvous) {
  const Identity& identity = rendezvous.identity();
  if (identity.is_single_machine()) return {Gloo::createDeviceForHostname("127.0.0.1")};
  NetworkDevices devices;
  for (const std::string& interface : NamedInterfaces(identity)) {
    devices.push_back(Gloo::createDeviceForInterface(interface));
  }
  // Call this even if `devices` is not empty: it publishes an address that other ranks wait for.
  const std::optional<std::string> address = ReachableAddress(rendezvous);
  if (!devices.empty()) return devices;
  return {address ? Gloo::createDeviceForHostname(*address) : Gloo::createDefaultDevice()};
}

}  // namespace

int GlooWorkerCount(const Identity& identity) {
  return 2 * std::max(static_cast<int>(NamedInterfaces(identity).size()), 1);
}

GroupFactory MakeGlooGroupFactory(const Rendezvous& rendezvous) {
  return [&rendezvous, devices = OpenNetworkDevices(rendezvous),
          workers = GlooWorkerCount(rendezvous.identity())](int number, const Group& group,
                                                            int group_rank) {
    const auto options = Gloo::Options::create(rendezvous.timeout());
    options->devices = devices;
    options->threads = workers;
    const auto store = c10::make_intrusive<c10d::PrefixStore>("group/" + std::to_string(number),
                                                              rendezvous.store());
    return c10::intrusive_ptr<c10d::Backend>(c10::make_intrusive<Gloo>(
        store, group_rank, static_cast<int>(group.members.size()), options));
  };
}

}  // namespace et
