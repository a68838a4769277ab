#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "et/comm/routing.h"
#include "et/cost/machine.h"
#include "et/ops/kernel.h"

namespace et {

// What sets a kernel's pace.
enum class Limit : std::uint8_t { kProducts, kMemory, kArithmetic, kTransfers };
inline constexpr auto kLimitNames = std::to_array<std::string_view>(
    {"matrix products", "memory traffic", "other arithmetic", "copies to and from the host"});

struct Price {
  double host_us = 0;
  std::array<double, kLimitNames.size()> device_us = {};  // By Limit.

  double on_device_us() const;
  // A GPU computes while the host launches the next kernel.
  double total_us(bool is_gpu) const {
    return is_gpu ? std::max(host_us, on_device_us()) : host_us + on_device_us();
  }
};

// Prices kernels on one machine.
struct Pricer {
  MachineFigures figures;
  bool is_gpu = false;
  bool keeps_host_tensors = false;  // The job ran on a GPU, so it chose to leave those there.

  // `new_bytes` is how far they raise the most memory that the step has held.
  Price operator()(std::span<const Kernel> kernels, double new_bytes = 0) const;
};

// The size of a call as nccl-tests counts it, and how much of that crosses the rank's link.
std::int64_t MessageBytes(const Collective& collective, Membership membership);
double BusBytes(const Collective& collective, Membership membership);

// How the ranks of a call lie on nodes, which take consecutive ranks.
struct NodeSpread {
  int nodes = 1;
  int ranks = 1;
};
NodeSpread PlaceOnNodes(std::span<const int> ranks, const MachineFigures& figures);

// From when all members have launched it. Fails if the machine lacks the link's figure.
Result<double> CollectiveUs(const Collective& call, Membership membership, NodeSpread spread,
                            const MachineFigures& figures);

}  // namespace et
