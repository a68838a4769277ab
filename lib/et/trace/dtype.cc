#include "et/trace/dtype.h"

#include <algorithm>
#include <array>
#include <utility>

namespace et {
namespace {

using enum DType;
constexpr DTypeClass kInteger = DTypeClass::kInteger;
constexpr DTypeClass kFloat = DTypeClass::kFloat;
constexpr DTypeClass kComplex = DTypeClass::kComplex;
constexpr DTypeClass kOpaque = DTypeClass::kOpaque;

// The most common dtypes come first, because the searches below are linear.
constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {kFloat32, "float32", "float", "Float", 4, kFloat, 0x1p-23},
    {kBFloat16, "bfloat16", "c10::BFloat16", "BFloat16", 2, kFloat, 0x1p-7},
    {kFloat16, "float16", "c10::Half", "Half", 2, kFloat, 0x1p-10},
    {kInt64, "int64", "long int", "Long", 8, kInteger, 0},
    {kFloat64, "float64", "double", "Double", 8, kFloat, 0x1p-52},
    {kBool, "bool", "bool", "Bool", 1, DTypeClass::kBool, 0},
    {kInt32, "int32", "int", "Int", 4, kInteger, 0},
    {kUInt8, "uint8", "unsigned char", "Byte", 1, kInteger, 0},
    {kInt8, "int8", "signed char", "Char", 1, kInteger, 0},
    {kInt16, "int16", "short int", "Short", 2, kInteger, 0},
    {kUInt16, "uint16", "short unsigned int", "UInt16", 2, kInteger, 0},
    {kUInt32, "uint32", "unsigned int", "UInt32", 4, kInteger, 0},
    {kUInt64, "uint64", "long unsigned int", "UInt64", 8, kInteger, 0},
    {kComplex32, "complex32", "c10::complex<c10::Half>", "ComplexHalf", 4, kComplex, 0x1p-10},
    {kComplex64, "complex64", "c10::complex<float>", "ComplexFloat", 8, kComplex, 0x1p-23},
    {kComplex128, "complex128", "c10::complex<double>", "ComplexDouble", 16, kComplex, 0x1p-52},
    {kFloat8E5M2, "float8_e5m2", "c10::Float8_e5m2", "Float8_e5m2", 1, kFloat, 0x1p-2},
    {kFloat8E4M3Fn, "float8_e4m3fn", "c10::Float8_e4m3fn", "Float8_e4m3fn", 1, kFloat, 0x1p-3},
    {kFloat8E5M2Fnuz, "float8_e5m2fnuz", "c10::Float8_e5m2fnuz", "Float8_e5m2fnuz", 1, kFloat,
     0x1p-2},
    {kFloat8E4M3Fnuz, "float8_e4m3fnuz", "c10::Float8_e4m3fnuz", "Float8_e4m3fnuz", 1, kFloat,
     0x1p-3},
    {kFloat8E8M0Fnu, "float8_e8m0fnu", "c10::Float8_e8m0fnu", "Float8_e8m0fnu", 1, kFloat, 1},
    {kFloat4E2M1FnX2, "float4_e2m1fn_x2", "c10::Float4_e2m1fn_x2", "Float4_e2m1fn_x2", 1, kOpaque,
     0},
    {kQInt8, "qint8", "c10::qint8", "QInt8", 1, kOpaque, 0},
    {kQUInt8, "quint8", "c10::quint8", "QUInt8", 1, kOpaque, 0},
    {kQInt32, "qint32", "c10::qint32", "QInt32", 4, kOpaque, 0},
    {kQUInt4x2, "quint4x2", "c10::quint4x2", "QUInt4x2", 1, kOpaque, 0},
    {kQUInt2x4, "quint2x4", "c10::quint2x4", "QUInt2x4", 1, kOpaque, 0},
    {kBits8, "bits8", "c10::bits8", "Bits8", 1, kOpaque, 0},
    {kBits16, "bits16", "c10::bits16", "Bits16", 2, kOpaque, 0},
    {kBits1x8, "bits1x8", "c10::bits1x8", "Bits1x8", 1, kOpaque, 0},
    {kBits2x4, "bits2x4", "c10::bits2x4", "Bits2x4", 1, kOpaque, 0},
    {kBits4x2, "bits4x2", "c10::bits4x2", "Bits4x2", 1, kOpaque, 0},
    {kUInt1, "uint1", "c10::dummy_uint1_7_t<1>", "UInt1", 1, kOpaque, 0},
    {kUInt2, "uint2", "c10::dummy_uint1_7_t<2>", "UInt2", 1, kOpaque, 0},
    {kUInt3, "uint3", "c10::dummy_uint1_7_t<3>", "UInt3", 1, kOpaque, 0},
    {kUInt4, "uint4", "c10::dummy_uint1_7_t<4>", "UInt4", 1, kOpaque, 0},
    {kUInt5, "uint5", "c10::dummy_uint1_7_t<5>", "UInt5", 1, kOpaque, 0},
    {kUInt6, "uint6", "c10::dummy_uint1_7_t<6>", "UInt6", 1, kOpaque, 0},
    {kUInt7, "uint7", "c10::dummy_uint1_7_t<7>", "UInt7", 1, kOpaque, 0},
    {kInt1, "int1", "c10::dummy_int1_7_t<1>", "Int1", 1, kOpaque, 0},
    {kInt2, "int2", "c10::dummy_int1_7_t<2>", "Int2", 1, kOpaque, 0},
    {kInt3, "int3", "c10::dummy_int1_7_t<3>", "Int3", 1, kOpaque, 0},
    {kInt4, "int4", "c10::dummy_int1_7_t<4>", "Int4", 1, kOpaque, 0},
    {kInt5, "int5", "c10::dummy_int1_7_t<5>", "Int5", 1, kOpaque, 0},
    {kInt6, "int6", "c10::dummy_int1_7_t<6>", "Int6", 1, kOpaque, 0},
    {kInt7, "int7", "c10::dummy_int1_7_t<7>", "Int7", 1, kOpaque, 0},
});

constexpr DTypeInfo kUndefinedInfo{
    kUndefined, "undefined", "nullptr (uninitialized)", "Undefined", 0, kOpaque, 0};
constexpr DTypeInfo kUnknownInfo{kUnknown, "unknown", "", "", 0, kOpaque, 0};

// Clang and MSVC spell the built-in integers differently from GCC.
constexpr auto kOtherSpellings = std::to_array<std::pair<std::string_view, DType>>({
    {"long", kInt64},
    {"long long", kInt64},
    {"long long int", kInt64},
    {"__int64", kInt64},
    {"short", kInt16},
    {"unsigned short", kUInt16},
    {"unsigned long", kUInt64},
    {"unsigned long long", kUInt64},
    {kUndefinedInfo.cpp_name, kUndefined},
});

}  // namespace

std::span<const DTypeInfo> KnownDTypes() { return kDTypes; }

const DTypeInfo& Describe(DType dtype) {
  const auto* found = std::ranges::find(kDTypes, dtype, &DTypeInfo::dtype);
  if (found != kDTypes.end()) return *found;
  return dtype == kUndefined ? kUndefinedInfo : kUnknownInfo;
}

DType ParseDType(std::string_view cpp_name) {
  const auto* found = std::ranges::find(kDTypes, cpp_name, &DTypeInfo::cpp_name);
  if (found != kDTypes.end()) return found->dtype;
  for (const auto& [spelling, dtype] : kOtherSpellings) {
    if (spelling == cpp_name) return dtype;
  }
  return kUnknown;
}

}  // namespace et
