#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "et/record/job_host.h"

// Makes this process one rank of a dry run, for good. A `host` must outlive all threads.
namespace et::dry_run {

// From now on a kernel with a large tensor does not run, and only its results are allocated. Call
// it within a FakeTensorMode.
void SkipLargeKernels(JobHost& host);

// From now on c10d's calls go through the MessageLog in `log`.
void StandInForBackends(int rank, const std::filesystem::path& log, JobHost& host);

// From now on tensors can be on CUDA devices, with streams and events. No driver is asked.
void StandInForGpus(int count);
// Whether PyTorch says that there are any.
void ShowGpus(bool are_shown);

// `tensor` and `storage` are the addresses of a TensorImpl and a StorageImpl.
void NoteReadOf(std::uintptr_t tensor);
void ResizeStorage(std::uintptr_t storage, std::size_t bytes);

}  // namespace et::dry_run
