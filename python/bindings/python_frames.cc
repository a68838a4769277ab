#include "python_frames.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

namespace et {
namespace {

namespace nb = nanobind;

nb::handle Interned(const char* name) { return PyUnicode_InternFromString(name); }

// Returns whether the frame was marked before, which means that it has been running ever since. The
// mark is `f_trace_lines`, which matters only to a debugger that steps through Module.__call__.
bool MarkAsSeen(nb::handle frame) {
  static const nb::handle kFlag = Interned("f_trace_lines");
  if (nb::getattr(frame, kFlag).is(Py_False)) return true;
  nb::setattr(frame, kFlag, Py_False);
  return false;
}

}  // namespace

void PythonFrames::Configure(nb::object classify, bool anonymizes) {
  classify_ = std::move(classify);
  anonymizes_ = anonymizes;
  joined_.clear();
}

const PythonFrames::KnownCode& PythonFrames::Classify(nb::handle frame) {
  static const nb::handle kCode = Interned("f_code");
  const nb::object code = nb::getattr(frame, kCode);
  if (const auto known = codes_.find(code.ptr()); known != codes_.end()) return known->second;
  auto [kind, file] = nb::cast<std::pair<int, std::string>>(classify_(code));
  return codes_.try_emplace(code.ptr(), code, static_cast<Code>(kind), std::move(file))
      .first->second;
}

// Null for a module that has no name, such as a temporary one that a forward pass creates.
const SourceLocation* PythonFrames::ModuleOf(nb::handle frame) {
  static const nb::handle kLocals = Interned("f_locals");
  static const nb::handle kSelf = Interned("self");
  const nb::object module = nb::getattr(frame, kLocals)[kSelf];
  const nb::handle name =
      PyDict_GetItem(names_.ptr(), nb::steal(PyLong_FromVoidPtr(module.ptr())).ptr());
  if (!name.is_valid()) return nullptr;
  auto [path, class_name] = nb::cast<std::pair<std::string, std::string>>(name);
  return &*locations_.insert({std::move(path), std::move(class_name)}).first;
}

// The interned location that has the name and class of `module`, with this file and line.
const SourceLocation* PythonFrames::Join(const SourceLocation* module, const std::string& file,
                                         int line) {
  const SourceLocation*& joined = joined_[{module, &file, line}];
  if (joined != nullptr) return joined;
  SourceLocation location = module != nullptr ? *module : SourceLocation();
  if (!anonymizes_) {
    location.file = file;
    location.line = line;
  }
  return joined = &*locations_.insert(std::move(location)).first;
}

// Picks the innermost line that is in the user's code or in a library's forward(), or else the
// innermost line of any library. Work that the autograd engine runs is attributed to its forward
// operator, and not to the caller of backward().
CodePosition PythonFrames::Locate(nb::handle innermost, const SourceLocation* forward) {
  static const nb::handle kBack = Interned("f_back");
  static const nb::handle kLine = Interned("f_lineno");
  CodePosition position;
  const KnownCode* site = nullptr;
  int line = 0;
  const SourceLocation* module = nullptr;
  const SourceLocation* enclosing = nullptr;
  bool is_below_engine = false;
  const auto has_line = [&] { return site != nullptr && site->kind > Code::kLibrary; };
  for (nb::object frame = nb::borrow(innermost); frame.is_valid() && !frame.is_none();
       frame = nb::getattr(frame, kBack)) {
    const KnownCode& code = Classify(frame);
    if (frame.is(innermost)) position.is_in_c10d = code.kind == Code::kC10d;
    if (code.kind == Code::kEngine) {
      if (forward != nullptr) break;
      is_below_engine = true;
    } else if (code.kind == Code::kModuleCall && enclosing == nullptr && !is_below_engine) {
      const bool was_seen = MarkAsSeen(frame);
      const SourceLocation* const own = module == nullptr || was_seen ? ModuleOf(frame) : nullptr;
      if (module == nullptr) module = own;
      if (was_seen) enclosing = own;
    } else if (code.kind >= Code::kLibrary && !has_line() &&
               (site == nullptr || code.kind > Code::kLibrary)) {
      site = &code;
      const nb::object number = nb::getattr(frame, kLine);
      line = number.is_none() ? 0 : nb::cast<int>(number);
    }
    if (has_line() && (enclosing != nullptr || is_below_engine)) break;
  }
  position.is_in_forward = module != nullptr;
  if (forward != nullptr && !has_line()) {
    position.location = Join(module != nullptr ? module : forward, forward->file, forward->line);
  } else if (site != nullptr) {
    position.location = Join(module != nullptr ? module : forward, site->file, line);
  }
  if (site != nullptr) position.enclosing = Join(enclosing, site->file, line);
  return position;
}

}  // namespace et
