#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "et/base/result.h"

namespace et {

// The figures of one rank's device and links; docs/estimates.md describes each. A figure that is 0
// is not known.
struct MachineFigures {
  double float32_tflops = 0;
  double tf32_tflops = 0;
  double float16_tflops = 0;
  double bfloat16_tflops = 0;
  double float64_tflops = 0;
  double int8_tflops = 0;
  double convolution_share = 1;
  double attention_share = 1;
  double vector_gops = 0;
  double scalar_gops = 0;
  double memory_gb_per_s = 0;
  double allocation_gb_per_s = 0;
  double host_gb_per_s = 0;
  double launch_us = 0;
  double ranks_per_node = 1;
  double node_latency_us = 0;
  double node_gb_per_s = 0;
  double network_latency_us = 0;
  double network_gbit_per_s = 0;
  double overlap = 1;
};

struct Machine {
  std::string name;
  bool is_gpu = false;
  MachineFigures figures;
  std::optional<MachineFigures> alone;  // Where one rank has the node's cores to itself.

  const MachineFigures& FiguresFor(bool is_alone) const {
    return is_alone && alone ? *alone : figures;
  }
  // From "network_gbit_per_s=800". The name then says so.
  Status Set(std::string_view assignment);
};

// Those that are shipped.
std::span<const Machine> KnownMachines();

// The one that prices a recording when no other is named.
const Machine& ReferenceMachine(bool is_gpu);

// A shipped machine's name, or a file. Fails with a usage error.
Result<Machine> FindMachine(const std::string& name_or_file);
Result<Machine> ParseMachine(std::string_view json);
std::string MachineJson(const Machine& machine);

}  // namespace et
