#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <utility>
#include <variant>

namespace et {

// What caused an error. The command-line programs derive their exit status from it.
enum class Fault : std::uint8_t {
  kUsage,    // The request: a flag, a path, a configuration file.
  kTrace,    // The trace: it is damaged, or its replay failed.
  kMachine,  // This machine: a port, the disk, a kill from outside.
};

struct Error {
  Fault fault;
  std::string message;
};

inline Error UsageError(std::string message) { return {Fault::kUsage, std::move(message)}; }
inline Error TraceError(std::string message) { return {Fault::kTrace, std::move(message)}; }
inline Error MachineError(std::string message) { return {Fault::kMachine, std::move(message)}; }

inline std::ostream& operator<<(std::ostream& out, const Error& error) {
  return out << error.message;
}

// A value or an error. Accessing the one that is absent throws.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}      // NOLINT(*-explicit-constructor)
  Result(Error error) : state_(std::move(error)) {}  // NOLINT(*-explicit-constructor)

  bool ok() const { return state_.index() == 0; }
  const Error& error() const { return std::get<Error>(state_); }

  T& operator*() & { return std::get<T>(state_); }
  const T& operator*() const& { return std::get<T>(state_); }
  T&& operator*() && { return std::get<T>(std::move(state_)); }
  T* operator->() { return &std::get<T>(state_); }
  const T* operator->() const { return &std::get<T>(state_); }

 private:
  std::variant<T, Error> state_;
};

using Status = Result<std::monostate>;

inline Status Ok() { return std::monostate{}; }

}  // namespace et
