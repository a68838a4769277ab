#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "et/record/job_host.h"

namespace et {

// Finds the job's line and module in Python's stack. It runs no Python code, which torch.compile
// might trace. All of it needs the GIL.
class PythonFrames {
 public:
  enum class Code : std::uint8_t {
    kIgnored,
    kC10d,
    kModuleCall,
    kEngine,
    kTransform,
    kLibrary,
    kLibraryForward,
    kUser
  };

  // `classify` gives a code object's Code and its file's name in the notes.
  void Configure(nanobind::object classify, bool anonymizes);
  // By the id of each module: its path and class.
  void NameModules(nanobind::dict names) { names_ = std::move(names); }

  CodePosition Locate(nanobind::handle innermost, const SourceLocation* forward);

 private:
  struct KnownCode {
    nanobind::object code;  // So that its address stays its own.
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
