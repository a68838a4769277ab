#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "et/record/job_host.h"

// Turns this process into one rank of a dry run. No change can be undone, and each `host` must
// outlive all threads.
namespace et::dry_run {

// Skips every kernel that has a large tensor, and only allocates its outputs. Call this inside a
// FakeTensorMode.
void SkipLargeKernels(JobHost& host);

// Replaces the c10d backends with an exchange of messages through the MessageLog in `log`.
void StandInForBackends(int rank, const std::filesystem::path& log, JobHost& host);

// Emulates `count` CUDA devices, with streams and events. It never calls the driver.
void StandInForGpus(int count);
// Sets whether PyTorch reports that CUDA is available.
void ShowGpus(bool are_shown);

// Python reads the values of the TensorImpl at this address. The read is noted if they are unknown.
void NoteReadOf(std::uintptr_t tensor);
// Resizes the StorageImpl at this address. It copies at most the size of a computed tensor.
void ResizeStorage(std::uintptr_t storage, std::size_t bytes);

}  // namespace et::dry_run
