#pragma once

#include <nanobind/nanobind.h>

#include <string>

namespace et {

// Redirects a class method that is written in C to `wrap(original)`, until RestoreClassMethod. The
// wrapper and the original both take the class as their first argument. Unlike setting an attribute
// on the class, this also affects a method that the job has already bound, as in
// `gelu = Gelu.apply`, and it fails no torch.compile guard. Only one method is wrapped at a time.
void WrapClassMethod(const nanobind::type_object& type, const std::string& name,
                     const nanobind::callable& wrap);
void RestoreClassMethod();

// As setattr, but also for a type that is written in C, such as torch.Stream.
void SetMethod(const nanobind::type_object& type, const std::string& name, nanobind::handle method);

}  // namespace et
