// Given to --load-library, this prints the time at which the replay calls its first operator, and
// ends the rank there.

#include <ATen/record_function.h>

#include <chrono>
#include <cstdlib>
#include <iostream>

namespace {

std::unique_ptr<at::ObserverContext> Stop(const at::RecordFunction& /*call*/) {
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  std::cerr << "first operator at " << std::fixed << now.count() << '\n';
  std::_Exit(1);
}

const at::CallbackHandle kInstalled = at::addGlobalCallback(at::RecordFunctionCallback(Stop));

}  // namespace
