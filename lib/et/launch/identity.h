#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "et/base/result.h"

namespace et {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment ProcessEnvironment();

// This process's rank in a run, and the address of the run's TCPStore.
struct Identity {
  std::string launcher;  // For messages: srun, torchrun, ...
  int rank = 0;
  int world_size = 1;
  int local_size = 1;  // Processes on this machine.
  int local_rank = 0;
  std::string store_host = "127.0.0.1";
  int store_port = 0;
  std::optional<int> store_socket;  // For rank 0: a socket that already listens on that port.
  bool store_is_hosted = false;     // The launcher runs the store; rank 0 is only a client.
  std::string key_prefix;           // Separates this run's keys from others' in the store.

  bool is_single_machine() const { return local_size == world_size; }
};

// Reads the variables that a launcher, such as torchrun or srun, sets. Empty without a launcher. A
// batch or interactive SLURM shell has SLURM's variables too, but only an srun step counts.
Result<std::optional<Identity>> DetectLauncher(const Environment& environment);

// The first host of a SLURM list such as "gpu[007-010,15],cpu3".
std::string FirstHost(std::string_view host_list);

}  // namespace et
