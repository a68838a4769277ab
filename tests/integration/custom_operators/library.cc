// Custom operators for the tests of --load-library.
#include <ATen/core/Tensor.h>
#include <pthread.h>
#include <torch/library.h>

#include <chrono>
#include <cstdlib>
#include <thread>

namespace {

at::Tensor Twice(const at::Tensor& self) { return self.mul(2); }

at::Tensor Crash(const at::Tensor& /*self*/) { std::abort(); }

at::Tensor Hang(const at::Tensor& self) {
  pthread_setname_np(pthread_self(), "hanging");  // So that a test can wait for this.
  std::this_thread::sleep_for(std::chrono::hours(1));
  return self;
}

at::Tensor Lookup(const at::Tensor& /*self*/, const at::Tensor& /*rows*/) { std::abort(); }

// Its work depends on a flag that no table knows.
at::Tensor UnlessSet(const at::Tensor& self, const at::Tensor& flag) {
  return flag.item<bool>() ? self.new_empty(self.sizes()) : self.mul(2);
}

at::Tensor Refuse(const at::Tensor& self) {
  TORCH_CHECK(self.sum().item<double>() == 42, "not the answer");
  return self.clone();
}

}  // namespace

TORCH_LIBRARY(sample, library) {
  library.def("twice(Tensor self) -> Tensor", Twice);
  library.def("crash(Tensor self) -> Tensor", Crash);
  library.def("lookup(Tensor self, Tensor rows) -> Tensor", Lookup);
  library.def("unless_set(Tensor self, Tensor flag) -> Tensor", UnlessSet);
  library.def("refuse(Tensor self) -> Tensor", Refuse);
  library.def("hang(Tensor self) -> Tensor", Hang);
}
