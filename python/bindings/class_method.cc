#include "class_method.h"

#include <stdexcept>
#include <utility>

namespace et {
namespace {

namespace nb = nanobind;

struct WrappedMethod {
  PyMethodDef* entry = nullptr;  // The entry in the type's method table. Bound methods point to it.
  PyMethodDef original = {};
  nb::object wrapper;
};

WrappedMethod& Wrapped() {
  static auto* const method = new WrappedMethod;  // It outlives the interpreter.
  return *method;
}

PyObject* CallWithKeywords(PyObject* type, PyObject* arguments, PyObject* keywords) {
  const nb::object wrapper = Wrapped().wrapper;  // A copy, as the call may restore the method.
  const nb::object first = nb::steal(PyTuple_Pack(1, type));
  const nb::object all = nb::steal(PySequence_Concat(first.ptr(), arguments));
  return all.is_valid() ? PyObject_Call(wrapper.ptr(), all.ptr(), keywords) : nullptr;
}

PyObject* Call(PyObject* type, PyObject* arguments) {
  return CallWithKeywords(type, arguments, nullptr);
}

}  // namespace

void WrapClassMethod(const nb::type_object& type, const std::string& name,
                     const nb::callable& wrap) {
  RestoreClassMethod();
  auto* const owner = reinterpret_cast<PyTypeObject*>(type.ptr());
  auto* entry = static_cast<PyMethodDef*>(PyType_GetSlot(owner, Py_tp_methods));
  while (entry != nullptr && entry->ml_name != nullptr && entry->ml_name != name) ++entry;
  if (entry == nullptr || (entry->ml_flags & ~METH_KEYWORDS) != (METH_CLASS | METH_VARARGS)) {
    throw std::runtime_error(name + " is not a class method that takes a tuple of arguments");
  }
  WrappedMethod& method = Wrapped();
  method.original = *entry;
  method.wrapper = wrap(nb::steal(PyDescr_NewClassMethod(owner, &method.original)));
  method.entry = entry;
  // CPython stores every kind of C function as a PyCFunction, and tells them apart by `ml_flags`.
  const auto with_keywords = reinterpret_cast<void (*)()>(CallWithKeywords);
  entry->ml_meth =
      (entry->ml_flags & METH_KEYWORDS) != 0 ? reinterpret_cast<PyCFunction>(with_keywords) : Call;
}

void SetMethod(const nb::type_object& type, const std::string& name, nb::handle method) {
  const nb::object members = nb::steal(PyObject_GenericGetDict(type.ptr(), nullptr));
  if (!members.is_valid()) throw nb::python_error();
  members[name.c_str()] = method;
  PyType_Modified(reinterpret_cast<PyTypeObject*>(type.ptr()));
}

void RestoreClassMethod() {
  WrappedMethod& method = Wrapped();
  if (method.entry == nullptr) return;
  std::exchange(method.entry, nullptr)->ml_meth = method.original.ml_meth;
  method.wrapper.reset();
}

}  // namespace et
