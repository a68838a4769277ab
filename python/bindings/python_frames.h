#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "et/record/job_host.h"

namespace et {

// Finds the job's source line and nn.Module in the Python stack. Apart from `classify` it runs no
// Python code, because torch.compile might trace that. Every method needs the GIL.
class PythonFrames {
 public:
  // Must match et_replay._record.job_code.Code. From kLibrary on, a frame can be the job's line.
  enum class Code : std::uint8_t {
    kIgnored,
    kC10d,
    kModuleCall,
    kEngine,
    kLibrary,
    kLibraryForward,
    kUser
  };

  // `classify` maps a code object to its Code and to the file name to write in the notes.
  void Configure(nanobind::object classify, bool anonymizes);
  // `names` maps the id() of each module to its path and class name.
  void NameModules(nanobind::dict names) { names_ = std::move(names); }

  CodePosition Locate(nanobind::handle innermost, const SourceLocation* forward);

 private:
  struct KnownCode {
    nanobind::object code;  // Keeps the address from being reused.
    Code kind = Code::kIgnored;
    std::string file;
  };

  const KnownCode& Classify(nanobind::handle frame);
  const SourceLocation* ModuleOf(nanobind::handle frame);
  const SourceLocation* Join(const SourceLocation* module, const std::string& file, int line);

  nanobind::object classify_;
  nanobind::dict names_;
  bool anonymizes_ = false;
  std::unordered_map<PyObject*, KnownCode> codes_;
  std::set<SourceLocation> locations_;
  std::map<std::tuple<const SourceLocation*, const std::string*, int>, const SourceLocation*>
      joined_;
};

}  // namespace et
