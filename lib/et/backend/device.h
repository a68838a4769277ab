#ifndef ET_BACKEND_DEVICE_H_
#define ET_BACKEND_DEVICE_H_

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <string>
#include <string_view>

#include "et/trace/dtype.h"

namespace et {

// Where a replay computes.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string Name() const = 0;
  // Where a tensor goes that the trace places on `recorded`: "cpu", "cuda:3", "meta", ...
  virtual c10::Device Place(std::string_view recorded) const = 0;
  // Returns when all work given to the device is done.
  virtual void Synchronize() = 0;
};

class CpuDevice : public Device {
 public:
  std::string Name() const override;
  c10::Device Place(std::string_view recorded) const override {
    return recorded == "meta" ? c10::kMeta : c10::kCPU;
  }
  void Synchronize() override {}
};

// Quantized types come out as plain integers of their size, since a trace holds no scales.
c10::ScalarType ScalarTypeOf(DType dtype);

}  // namespace et

#endif  // ET_BACKEND_DEVICE_H_
