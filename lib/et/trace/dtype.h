#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace et {

// The numbers are those of c10::ScalarType, which traces also use for dtype arguments.
enum class DType : std::int8_t {
  kUnknown = -2,
  kUndefined = -1,  // The type of an undefined tensor.
  kUInt8 = 0,
  kInt8 = 1,
  kInt16 = 2,
  kInt32 = 3,
  kInt64 = 4,
  kFloat16 = 5,
  kFloat32 = 6,
  kFloat64 = 7,
  kComplex32 = 8,
  kComplex64 = 9,
  kComplex128 = 10,
  kBool = 11,
  kQInt8 = 12,
  kQUInt8 = 13,
  kQInt32 = 14,
  kBFloat16 = 15,
  kQUInt4x2 = 16,
  kQUInt2x4 = 17,
  kBits1x8 = 18,
  kBits2x4 = 19,
  kBits4x2 = 20,
  kBits8 = 21,
  kBits16 = 22,
  kFloat8E5M2 = 23,
  kFloat8E4M3Fn = 24,
  kFloat8E5M2Fnuz = 25,
  kFloat8E4M3Fnuz = 26,
  kUInt16 = 27,
  kUInt32 = 28,
  kUInt64 = 29,
  kUInt1 = 30,
  kUInt2 = 31,
  kUInt3 = 32,
  kUInt4 = 33,
  kUInt5 = 34,
  kUInt6 = 35,
  kUInt7 = 36,
  kInt1 = 37,
  kInt2 = 38,
  kInt3 = 39,
  kInt4 = 40,
  kInt5 = 41,
  kInt6 = 42,
  kInt7 = 43,
  kFloat8E8M0Fnu = 44,
  kFloat4E2M1FnX2 = 45,
};

enum class DTypeClass : std::uint8_t { kBool, kInteger, kFloat, kComplex, kOpaque };

struct DTypeInfo {
  DType dtype;
  std::string_view name;         // The name in Python: float32.
  std::string_view cpp_name;     // The name in a trace's "types" lists: float.
  std::string_view scalar_name;  // The name in record_param_comms nodes: Float.
  int item_size;
  DTypeClass kind;
  double epsilon;  // The relative rounding error of one operation; 0 for exact types.
};

std::span<const DTypeInfo> KnownDTypes();
const DTypeInfo& Describe(DType dtype);

// Parses a C++ type name from a trace. Accepts the spellings of GCC, Clang and MSVC.
DType ParseDType(std::string_view cpp_name);

inline bool IsInteger(DType dtype) { return Describe(dtype).kind == DTypeClass::kInteger; }
inline bool IsFloat(DType dtype) { return Describe(dtype).kind == DTypeClass::kFloat; }

}  // namespace et
