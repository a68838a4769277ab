// Custom operators for the tests of --load-library.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <chrono>
#include <cstdlib>
#include <thread>

namespace {

at::Tensor Twice(const at::Tensor& self) { return self.mul(2); }

at::Tensor Crash(const at::Tensor& /*self*/) { std::abort(); }

at::Tensor Hang(const at::Tensor& self) {
  std::this_thread::sleep_for(std::chrono::hours(1));
  return self;
}

}  // namespace

TORCH_LIBRARY(sample, library) {
  library.def("twice(Tensor self) -> Tensor", Twice);
  library.def("crash(Tensor self) -> Tensor", Crash);
  library.def("hang(Tensor self) -> Tensor", Hang);
}
