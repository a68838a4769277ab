// NCCL. Ranks exchange no data, so only the split of a communicator waits for a peer.

#include <nccl.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gpu.h"

using et::standin::Gpu;
using et::standin::Setting;

struct ncclComm {  // NOLINT(readability-identifier-naming)
  int rank = 0;
  int size = 0;
  std::string name;  // The same on all members.
  int splits = 0;
  et::standin::Position position;
  bool is_connected = false;
};

namespace {

size_t SizeOf(ncclDataType_t type) {
  if (type == ncclFloat16 || type == ncclBfloat16) return 2;
  if (type == ncclInt32 || type == ncclUint32 || type == ncclFloat32) return 4;
  return type == ncclInt64 || type == ncclUint64 || type == ncclFloat64 ? 8 : 1;
}

ncclResult_t Call(const std::string& name, size_t count, ncclDataType_t type, ncclComm_t comm,
                  cudaStream_t stream) {
  static std::int64_t calls = 0;
  // NCCL connects an algorithm at its first use. The barrier that opens a group has one element.
  const std::int64_t bytes = Setting("CONNECTION_MIB", 0) << 20;
  if (count > 1 && bytes > 0 && !std::exchange(comm->is_connected, true) &&
      Gpu::Get().Allocate(bytes) == nullptr) {
    return ncclUnhandledCudaError;
  }
  Gpu::Get().Communicate(
      stream, comm->position,
      name + " " + std::to_string(count * SizeOf(type)) + " of " + std::to_string(comm->size),
      ++calls == Setting("HUNG_CALL", 0));
  return ncclSuccess;
}

// As if every rank had sent what this one did.
void Repeat(const void* from, void* to, size_t bytes, int times) {
  for (int i = 0; Gpu::Get().copies_are_real() && i < times; ++i) {
    std::memmove(static_cast<char*>(to) + (i * bytes), from, bytes);
  }
}

// nccl2 gathers a list by a group of broadcasts, which then all deliver this rank's own.
struct GroupedBroadcasts {
  int depth = 0;
  std::string_view own;
  std::vector<std::pair<void*, size_t>> targets;
};
thread_local GroupedBroadcasts broadcasts;

// Each member's color and key, by rank. They travel as links, which the receiver removes.
std::vector<std::pair<int, int>> Exchange(const ncclComm& comm, int color, int key) {
  namespace fs = std::filesystem;
  const auto link = [&](int from, int to) {
    return fs::temp_directory_path() / (comm.name + "." + std::to_string(comm.splits) + "." +
                                        std::to_string(from) + "." + std::to_string(to));
  };
  for (int to = 0; to < comm.size; ++to) {
    fs::create_symlink(std::to_string(color) + "/" + std::to_string(key), link(comm.rank, to));
  }
  std::vector<std::pair<int, int>> all;
  for (int from = 0; from < comm.size; ++from) {
    while (!fs::is_symlink(link(from, comm.rank))) std::this_thread::yield();
    const fs::path sent = fs::read_symlink(link(from, comm.rank));
    all.emplace_back(std::stoi(sent.parent_path()), std::stoi(sent.filename()));
    fs::remove(link(from, comm.rank));
  }
  return all;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static int made = 0;
  *id = {};
  std::snprintf(id->internal, sizeof(id->internal), "et_standin-%d-%d", getpid(), made++);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  Gpu::Get().Log("communicator " + std::to_string(rank) + " of " + std::to_string(size));
  *comm = new ncclComm{rank, size, id.internal};
  const bool fits = Gpu::Get().Allocate(Setting("COMMUNICATOR_MIB", 256) << 20) != nullptr;
  return fits ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* /*config*/) {
  return ncclCommInitRank(comm, size, id, rank);
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* part,
                           ncclConfig_t* /*config*/) {
  ++comm->splits;
  const std::vector<std::pair<int, int>> all = Exchange(*comm, color, key);
  *part = nullptr;
  if (color == NCCL_SPLIT_NOCOLOR) return ncclSuccess;
  int size = 0;
  int rank = 0;
  for (int member = 0; member < comm->size; ++member) {
    if (all[member].first != color) continue;
    ++size;
    if (std::pair(all[member].second, member) < std::pair(key, comm->rank)) ++rank;
  }
  ncclUniqueId id = {};
  std::snprintf(id.internal, sizeof(id.internal), "%s-%d-%d", comm->name.c_str(), comm->splits,
                color);
  return ncclCommInitRank(part, size, id, rank);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
  *size = comm->size;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  *rank = comm->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* error) {
  return *error = ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t /*comm*/) {
  Gpu::Get().Abort();
  return ncclSuccess;
}

ncclResult_t ncclCommRegister(ncclComm_t /*comm*/, void* memory, size_t /*bytes*/, void** handle) {
  *handle = memory;
  return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t /*comm*/, void* /*handle*/) { return ncclSuccess; }
ncclResult_t ncclCommFinalize(ncclComm_t /*comm*/) { return ncclSuccess; }
ncclResult_t ncclCommDestroy(ncclComm_t /*comm*/) { return ncclSuccess; }

ncclResult_t ncclGroupStart() {
  if (broadcasts.depth++ == 0) broadcasts.own = {};
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (--broadcasts.depth > 0) return ncclSuccess;
  for (const auto& [to, bytes] : std::exchange(broadcasts.targets, {})) {
    if (bytes == broadcasts.own.size()) Repeat(broadcasts.own.data(), to, bytes, 1);
  }
  return ncclSuccess;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* /*scalar*/, ncclDataType_t /*type*/,
                                      ncclScalarResidence_t /*residence*/, ncclComm_t /*comm*/) {
  *op = ncclSum;
  return ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t /*op*/, ncclComm_t /*comm*/) { return ncclSuccess; }

ncclResult_t ncclAllReduce(const void* /*from*/, void* /*to*/, size_t count, ncclDataType_t type,
                           ncclRedOp_t /*op*/, ncclComm_t comm, cudaStream_t stream) {
  return Call("AllReduce", count, type, comm, stream);
}

ncclResult_t ncclReduce(const void* /*from*/, void* /*to*/, size_t count, ncclDataType_t type,
                        ncclRedOp_t /*op*/, int /*root*/, ncclComm_t comm, cudaStream_t stream) {
  return Call("Reduce", count, type, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* /*from*/, void* /*to*/, size_t count,
                               ncclDataType_t type, ncclRedOp_t /*op*/, ncclComm_t comm,
                               cudaStream_t stream) {
  return Call("ReduceScatter", count, type, comm, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  Repeat(from, to, count * SizeOf(type), comm->size);
  return Call("AllGather", count, type, comm, stream);
}

#if NCCL_VERSION_CODE >= 22800
ncclResult_t ncclAlltoAll(const void* /*from*/, void* /*to*/, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream) {
  return Call("AlltoAll", count, type, comm, stream);
}

ncclResult_t ncclGather(const void* /*from*/, void* /*to*/, size_t count, ncclDataType_t type,
                        int /*root*/, ncclComm_t comm, cudaStream_t stream) {
  return Call("Gather", count, type, comm, stream);
}
#endif

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  if (root == comm->rank) broadcasts.own = {static_cast<const char*>(from), count * SizeOf(type)};
  if (broadcasts.depth > 0) broadcasts.targets.emplace_back(to, count * SizeOf(type));
  return Call("Broadcast", count, type, comm, stream);
}

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void* /*from*/, size_t count, ncclDataType_t type, int /*peer*/,
                      ncclComm_t comm, cudaStream_t stream) {
  return Call("Send", count, type, comm, stream);
}

ncclResult_t ncclRecv(void* /*to*/, size_t count, ncclDataType_t type, int /*peer*/,
                      ncclComm_t comm, cudaStream_t stream) {
  return Call("Recv", count, type, comm, stream);
}
