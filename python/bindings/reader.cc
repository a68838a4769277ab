// et_replay._reader: the trace reader behind the PARAM-compatible module et_replay.utils.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include <array>
#include <stdexcept>
#include <string>

#include "et/trace/reader.h"

namespace et {
namespace {

namespace nb = nanobind;

// Labels need not be UTF-8.
nb::object ToPython(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

void StopOnCtrlC() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

nb::tuple ReadNodes(const std::filesystem::path& file) {
  const Trace trace = ReadTrace(file, [](double) { StopOnCtrlC(); });
  for (const Finding& finding : trace.findings) {
    if (finding.severity() == Severity::kError) {
      throw std::invalid_argument(file.string() + ": " + finding.message);
    }
  }
  nb::list nodes;
  for (const Node& node : trace.nodes) {
    nodes.append(nb::make_tuple(node.id, ToPython(node.name), node.record_id, node.parent_id,
                                node.thread, node.is_root()));
  }
  return nb::make_tuple(ToPython(trace.schema), nodes);
}

nb::bytes ReadUnzipped(const std::filesystem::path& file) {
  const auto source = OpenFile(file);
  if (!source.ok()) throw std::invalid_argument(source.error().message);
  std::string bytes;
  for (std::array<char, 1 << 16> buffer{};;) {
    const Result<std::size_t> count = (*source)->Read(buffer);
    if (!count.ok()) throw std::invalid_argument(count.error().message);
    bytes.append(buffer.data(), *count);
    if (*count < buffer.size()) return nb::bytes(bytes.data(), bytes.size());
    if (const auto excess = FindExcess(**source, std::ssize(bytes), {})) {
      throw std::invalid_argument(file.string() + ": " + *excess);
    }
    StopOnCtrlC();
  }
}

}  // namespace
}  // namespace et

NB_MODULE(_reader, module) {
  module.def("read_nodes", et::ReadNodes);
  module.def("read_unzipped", et::ReadUnzipped);
}
