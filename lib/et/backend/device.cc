#include "et/backend/device.h"

#include <ATen/Parallel.h>

#include "et/base/text.h"

namespace et {

std::string CpuDevice::Name() const { return "CPU, " + Counted(at::get_num_threads(), "thread"); }

c10::ScalarType ScalarTypeOf(DType dtype) {
  const auto type = static_cast<c10::ScalarType>(dtype);
  if (!c10::isQIntType(type)) return type;
  return dtype == DType::kQInt32 ? c10::kInt : c10::kByte;
}

}  // namespace et
