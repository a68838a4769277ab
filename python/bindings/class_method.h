#pragma once

#include <nanobind/nanobind.h>

#include <string>

namespace et {

// Sends the calls of a class method that is written in C to `wrap(original)`, until it is restored.
// Both take the class first. Unlike a new attribute of the class, this reaches a method that the
// job has bound already, as in `gelu = Gelu.apply`, and fails no guard of torch.compile's. One
// method can be wrapped at a time.
void WrapClassMethod(const nanobind::type_object& type, const std::string& name,
                     const nanobind::callable& wrap);
void RestoreClassMethod();

}  // namespace et
