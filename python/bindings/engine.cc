// et_replay._engine: runs a rank of a replay inside Python.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "et/backend/python_host.h"
#include "replay_program.h"

namespace et {
namespace {

namespace nb = nanobind;

// Calls the methods of an et_replay._rank.host.Host.
class BoundHost : public PythonHost {
 public:
  explicit BoundHost(nb::object host) : host_(std::move(host)) {}

  Status Import(const std::string& module) override {
    return Call([&] {
      host_.attr("import_module")(module);
      return Ok();
    });
  }

  Result<std::int64_t> Prepare(const std::string& kind, const std::string& call) override {
    return Call([&]() -> Result<std::int64_t> {
      return nb::cast<std::int64_t>(
          host_.attr("prepare")(kind, nb::bytes(call.data(), call.size())));
    });
  }

  Result<std::vector<std::string>> CreateGroups(const std::string& backend,
                                                const std::vector<std::vector<int>>& groups,
                                                const Identity& identity,
                                                std::chrono::milliseconds timeout) override {
    return Call([&]() -> Result<std::vector<std::string>> {
      const nb::object store = host_.attr("open_store")(identity.store_host, identity.store_port,
                                                        identity.key_prefix, timeout.count());
      return nb::cast<std::vector<std::string>>(
          host_.attr("create_groups")(backend, store, identity.rank, identity.world_size, groups));
    });
  }

 private:
  template <typename Action>
  auto Call(const Action& action) -> decltype(action()) {
    const nb::gil_scoped_acquire lock;
    try {
      return action();
    } catch (const nb::python_error& error) {
      std::ignore = error.what();  // Before Python 3.12, this is what makes the value an exception.
      return UsageError(nb::cast<std::string>(host_.attr("describe")(error.value())));
    }
  }

  nb::object host_;
};

int Run(const std::string& name, const std::vector<nb::bytes>& arguments, nb::object host) {
  std::vector<std::string> words;
  words.reserve(arguments.size());
  for (const nb::bytes& word : arguments) words.emplace_back(word.c_str(), word.size());
  BoundHost python(std::move(host));
  const nb::gil_scoped_release unlocked;
  return RunReplayProgram(name, words, &python);
}

}  // namespace
}  // namespace et

NB_MODULE(_engine, module) { module.def("run", et::Run); }
