#include "et/launch/identity.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "et/base/limits.h"
#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/launch/sockets.h"

namespace et {
namespace {

struct Launcher {
  std::string_view name;
  std::string_view marker;  // A variable that is set only in this launcher's processes.
  std::string_view rank;
  std::string_view world_size;
  std::string_view local_size;
  std::string_view local_rank;
};

// Launchers nest (srun starts torchrun, mpirun runs in an allocation), so the innermost is first.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_RANK"},
    {"MVAPICH", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE",
     "MV2_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"MPICH", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"},
    {"RANK and WORLD_SIZE", "RANK", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_RANK"},
    {"srun", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_STEP_TASKS_PER_NODE",
     "SLURM_LOCALID"},
    {"MPICH", "PMI_RANK", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"},
});

class Variables {
 public:
  explicit Variables(Environment environment) : environment_(std::move(environment)) {}

  void EraseWithPrefix(std::string_view prefix) {
    std::erase_if(environment_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
  }

  // Returns the value of the first of `names` that is set and not empty.
  std::string_view Get(std::initializer_list<std::string_view> names) const {
    for (const std::string_view name : names) {
      const auto found = environment_.find(name);
      if (found != environment_.end() && !found->second.empty()) return found->second;
    }
    return {};
  }

  Result<int> Number(std::string_view name, int least, int most) const {
    const auto number = ParseInteger<int>(Get({name}));
    if (number && *number >= least && *number <= most) return *number;
    return UsageError(fmt::format("{} is \"{}\", but must be a number from {} to {}", name,
                                  Get({name}), least, most));
  }

  bool IsStartedBy(const Launcher& launcher) const {
    if (Get({launcher.marker}).empty() || Get({launcher.world_size}).empty()) return false;
    // SLURM's batch, external and interactive steps have ids near 2^32, which don't parse as int.
    return launcher.name != "srun" || ParseInteger<int>(Get({"SLURM_STEP_ID"})).value_or(-1) >= 0;
  }

 private:
  Environment environment_;
};

// A hash that is equal on all ranks of a run and differs between runs; 0 if the run has no id.
std::uint64_t HashOfRun(const Variables& variables, const Identity& identity) {
  std::uint64_t hash = 0;
  for (const std::string_view name :
       {"SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_KVSNAME",
        "PMI_JOBID", "MPIRUN_ID"}) {
    for (const char character : variables.Get({name})) hash = Mix(hash, character);
  }
  // MPICH's Hydra exports no run id. Use the pid of its proxy: each run has one on each machine.
  const auto socket = ParseInteger<int>(variables.Get({"PMI_FD"}));
  if (socket && identity.launcher == "MPICH" && identity.is_single_machine()) {
    if (const auto proxy = PeerProcess(*socket)) hash = Mix(hash, *proxy);
  }
  return hash;
}

// Derives the store's port from the run's hash. The port is below Linux's ephemeral range.
int PortOfRun(std::uint64_t hash) {
  constexpr int kTorchDefault = 29500;
  return hash == 0 ? kTorchDefault : 20000 + static_cast<int>(hash % 9000);
}

Status FindStore(const Variables& variables, Identity& identity) {
  const std::string_view slurm_hosts =
      variables.Get({"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"});
  if (const std::string_view host = variables.Get({"MASTER_ADDR"}); !host.empty()) {
    identity.store_host = host;
  } else if (!identity.is_single_machine() && !slurm_hosts.empty()) {
    identity.store_host = FirstHost(slurm_hosts);
  } else if (!identity.is_single_machine()) {
    return UsageError(fmt::format("{} does not say where rank 0 runs; set MASTER_ADDR to that host",
                                  identity.launcher));
  }
  identity.key_prefix = fmt::format("et_replay/{}", variables.Get({"TORCHELASTIC_RESTART_COUNT"}));
  if (variables.Get({"MASTER_PORT"}).empty()) {
    const std::uint64_t run = HashOfRun(variables, identity);
    identity.store_port = PortOfRun(run);
    // Two runs may still get the same port. The second must then fail, not join the first.
    identity.key_prefix += fmt::format("/{:x}", run);
  } else {
    const Result<int> port = variables.Number("MASTER_PORT", 1, 65535);
    if (!port.ok()) return port.error();
    identity.store_port = *port;
  }
  identity.store_is_hosted = variables.Get({"TORCHELASTIC_USE_AGENT_STORE"}) == "True";
  return Ok();
}

}  // namespace

Environment ProcessEnvironment() {
  Environment environment;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return environment;
}

std::string FirstHost(std::string_view host_list) {
  std::string host;
  while (!host_list.empty() && host_list.front() != ',') {
    const bool is_range = host_list.front() == '[';
    if (is_range) host_list.remove_prefix(1);
    host += host_list.substr(0, host_list.find_first_of(is_range ? "-,]" : "[,"));
    const std::size_t end = host_list.find_first_of(is_range ? "]" : "[,");
    if (end == std::string_view::npos) break;
    host_list.remove_prefix(is_range ? end + 1 : end);
  }
  return host;
}

Result<std::optional<Identity>> DetectLauncher(const Environment& environment) {
  Variables variables(environment);
  const auto* launcher = std::ranges::find_if(
      kLaunchers, [&](const Launcher& each) { return variables.IsStartedBy(each); });
  if (launcher == kLaunchers.end()) return std::optional<Identity>();
  // mpirun starts its daemons on the other nodes with srun, so only the ranks on those nodes see
  // SLURM_STEP_* variables. Drop the variables, so that all ranks agree.
  if (IsOneOf(launcher->name, {"Open MPI", "MPICH", "MVAPICH"})) {
    variables.EraseWithPrefix("SLURM_STEP_");
  }

  const Result<int> world_size = variables.Number(launcher->world_size, 1, kMaxRanks);
  if (!world_size.ok()) return world_size.error();
  const Result<int> rank = variables.Number(launcher->rank, 0, *world_size - 1);
  if (!rank.ok()) return rank.error();

  // SLURM writes "4(x2),3" for 4, 4 and 3 tasks.
  std::string_view local = variables.Get({launcher->local_size});
  local = local.substr(0, local.find_first_of("(,"));
  const std::string_view master = variables.Get({"MASTER_ADDR"});
  const bool shows_other_hosts = master.empty()
                                     ? variables.Get({"SLURM_STEP_NUM_NODES", "SLURM_NNODES"}) > "1"
                                     : master != "localhost" && !master.starts_with("127.");
  Identity identity{
      .launcher = std::string(launcher->name),
      .rank = *rank,
      .world_size = *world_size,
      .local_size = std::clamp(
          ParseInteger<int>(local).value_or(shows_other_hosts ? 1 : *world_size), 1, *world_size)};
  // Scripts that set RANK from SLURM's variables often do not set LOCAL_RANK.
  const auto local_rank = ParseInteger<int>(variables.Get({launcher->local_rank, "SLURM_LOCALID"}));
  identity.local_rank = std::max(local_rank.value_or(*rank % identity.local_size), 0);
  if (const Status found = FindStore(variables, identity); !found.ok()) return found.error();
  return std::optional(identity);
}

}  // namespace et
