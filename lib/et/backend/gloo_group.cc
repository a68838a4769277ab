#include "et/backend/gloo_group.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "et/base/text.h"
#include "et/launch/network.h"

namespace et {
namespace {

using Gloo = c10d::ProcessGroupGloo;

using NetworkDevices = std::vector<std::shared_ptr<gloo::transport::Device>>;

std::vector<std::string> NamedInterfaces(const Identity& identity) {
  if (identity.is_single_machine()) return {};
  return SplitAtCommas(ProcessEnvironment()["GLOO_SOCKET_IFNAME"]);
}

NetworkDevices OpenNetworkDevices(const Identity& identity) {
  if (identity.is_single_machine()) return {Gloo::createDeviceForHostname("127.0.0.1")};
  NetworkDevices devices;
  for (const std::string& interface : NamedInterfaces(identity)) {
    devices.push_back(Gloo::createDeviceForInterface(interface));
  }
  if (!devices.empty()) return devices;
  const std::optional<std::string> address = LocalAddressTowards(identity.store_host);
  return {address ? Gloo::createDeviceForHostname(*address) : Gloo::createDefaultDevice()};
}

}  // namespace

int GlooWorkerCount(const Identity& identity) {
  return 2 * std::max(static_cast<int>(NamedInterfaces(identity).size()), 1);
}

GroupFactory MakeGlooGroupFactory(const Rendezvous& rendezvous) {
  return [&rendezvous, devices = OpenNetworkDevices(rendezvous.identity()),
          workers = GlooWorkerCount(rendezvous.identity())](int group, Membership membership) {
    const auto options = Gloo::Options::create(rendezvous.timeout());
    options->devices = devices;
    options->threads = workers;
    const auto store = c10::make_intrusive<c10d::PrefixStore>("group/" + std::to_string(group),
                                                              rendezvous.store());
    return c10::intrusive_ptr<c10d::Backend>(
        c10::make_intrusive<Gloo>(store, membership.position, membership.group_size, options));
  };
}

}  // namespace et
