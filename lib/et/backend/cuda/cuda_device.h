#pragma once

#include <memory>
#include <string>

#include "et/backend/device.h"

namespace et {

// Fails if the machine has a GPU or a driver but CUDA cannot start.
Result<int> CudaDeviceCount();
std::string CudaVersion();
std::string CudaDeviceUuid(int index);

// Opens GPU `index`, or throws. The Device's stream 0 is the GPU's current CUDA stream.
std::unique_ptr<Device> MakeCudaDevice(int index, bool allows_tf32);

}  // namespace et
