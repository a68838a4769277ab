#include "et/backend/gloo_group.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "et/launch/network.h"

namespace et {
namespace {

using Gloo = c10d::ProcessGroupGloo;

std::shared_ptr<gloo::transport::Device> OpenNetworkDevice(const Identity& identity) {
  if (identity.is_single_machine()) return Gloo::createDeviceForHostname("127.0.0.1");
  const std::string interfaces = ProcessEnvironment()["GLOO_SOCKET_IFNAME"];
  if (!interfaces.empty()) {
    return Gloo::createDeviceForInterface(interfaces.substr(0, interfaces.find(',')));
  }
  const std::optional<std::string> address = LocalAddressTowards(identity.store_host);
  return address ? Gloo::createDeviceForHostname(*address) : Gloo::createDefaultDevice();
}

}  // namespace

GroupFactory MakeGlooGroupFactory(const Rendezvous& rendezvous) {
  return [&rendezvous, device = OpenNetworkDevice(rendezvous.identity())](int group, Seat seat) {
    const auto options = Gloo::Options::create(rendezvous.timeout());
    options->devices.push_back(device);
    const auto store = c10::make_intrusive<c10d::PrefixStore>("group/" + std::to_string(group),
                                                              rendezvous.store());
    return c10::intrusive_ptr<c10d::Backend>(
        c10::make_intrusive<Gloo>(store, seat.position, seat.group_size, options));
  };
}

}  // namespace et
