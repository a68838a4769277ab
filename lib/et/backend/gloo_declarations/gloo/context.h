// LibTorch does not ship Gloo's headers, yet ProcessGroupGloo.hpp includes five. That header holds
// Gloo's types only through pointers, so these declarations are enough to construct a group. Only
// gloo_group.cc sees them, and it must call no inline member that touches a Gloo type.
#ifndef ET_BACKEND_GLOO_DECLARATIONS_GLOO_CONTEXT_H_
#define ET_BACKEND_GLOO_DECLARATIONS_GLOO_CONTEXT_H_

#include <chrono>
#include <string>
#include <vector>

namespace gloo {

// NOLINTBEGIN(*-identifier-naming): the names are those that c10d uses.
class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

namespace transport {

class Device;
class UnboundBuffer {};

}  // namespace transport

namespace rendezvous {

class Store {
 public:
  virtual ~Store() = default;
  virtual void set(const std::string& key, const std::vector<char>& value) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys,
                    const std::chrono::milliseconds& timeout) = 0;
};
// NOLINTEND(*-identifier-naming)

}  // namespace rendezvous
}  // namespace gloo

#endif  // ET_BACKEND_GLOO_DECLARATIONS_GLOO_CONTEXT_H_
