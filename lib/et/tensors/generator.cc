#include "et/tensors/generator.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "et/backend/device.h"
#include "et/backend/flat_tensors.h"
#include "et/base/files.h"
#include "et/base/numbers.h"

namespace et {
namespace {

using enum DataNeed::Pattern;

// Data with no pattern to meet repeats after this many elements, so that filling gigabytes costs
// only a copy. The period is prime, so that rows of any usual width differ.
constexpr std::int64_t kPeriod = 4099;

at::Tensor Empty(at::IntArrayRef shape, at::ScalarType type) {
  return at::detail::empty_cpu(shape, type);
}

std::span<char> BytesOf(const at::Tensor& tensor) {
  return {static_cast<char*>(tensor.data_ptr()), tensor.nbytes()};
}

template <typename Number>
at::Tensor ToTensor(const std::vector<Number>& numbers) {
  at::Tensor tensor = Empty({std::ssize(numbers)}, c10::CppTypeToScalarType<Number>::value);
  std::ranges::copy(numbers, static_cast<Number*>(tensor.data_ptr()));
  return tensor;
}

at::Tensor BytesAs(at::ScalarType type, const at::Tensor& numbers) {
  const bool is_opaque = Describe(static_cast<DType>(type)).kind == DTypeClass::kOpaque;
  return AsBytes(is_opaque ? numbers : numbers.to(type));
}

std::vector<double> GenerateFloats(std::int64_t count, const Recipe& recipe) {
  const DataNeed::Pattern pattern = recipe.need.pattern;
  // A one-element tensor is a scale, a step count or a Python constant, for all of which 1 is safe.
  // An input that must be positive gets 2, since its logarithm may be used as a divisor.
  if (count == 1 && pattern != kProbability) return {pattern == kPositive ? 2.0 : 1.0};
  // Magnitudes are 1/4 to 1, to be safe as divisors. `scale` allows for their mean square of 7/16.
  const double scale = std::min(
      1.0, std::sqrt(16.0 / 7 / static_cast<double>(std::max<std::int64_t>(recipe.fan_in, 1))));
  std::vector<double> numbers(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint64_t bits = Mix(recipe.seed, i);
    const double magnitude = 0.25 + (0.75 * std::ldexp(static_cast<double>(bits >> 11U), -53));
    if (pattern == kPositive || pattern == kProbability) {
      numbers[i] = pattern == kPositive ? magnitude : magnitude - 0.125;
    } else {
      numbers[i] = ((bits & 1U) != 0 ? scale : -scale) * magnitude;
    }
  }
  return numbers;
}

bool IsIntegerPattern(DataNeed::Pattern pattern) {
  return pattern != kAny && pattern != kPositive && pattern != kProbability &&
         pattern != kPositiveDefinite;
}

bool FillFromFile(const at::Tensor& tensor, const DataNeed& need) {
  if (!need.saved) return false;
  const Result<std::string> bytes = ReadFile(*need.saved);
  if (!bytes.ok() || bytes->size() != tensor.nbytes()) return false;
  std::ranges::copy(*bytes, BytesOf(tensor).begin());
  DataNeed unsaved = need;
  unsaved.saved.reset();
  return Satisfies(tensor, unsaved);
}

at::Tensor GenerateSparse(const RecordedTensor& recorded, const Recipe& recipe) {
  const auto shape = recorded.shape();
  const bool is_given = recipe.need.pattern == kSparseEntries;
  const auto dims = std::clamp<std::int64_t>(recipe.need.sparse_dims, 0, std::ssize(shape));
  const std::int64_t places = Product(shape.first(dims));
  // The trace does not record nnz. The default is small, like that of an embedding's gradient.
  const std::int64_t entries = is_given ? recipe.need.count : std::min<std::int64_t>(places, 64);
  std::vector<std::int64_t> indices(dims * entries);
  for (std::int64_t entry = 0; entry < entries && places > 0; ++entry) {
    std::int64_t place = entries <= places ? entry * (places / entries) : entry % places;
    for (std::int64_t dim = dims; dim-- > 0; place /= shape[dim]) {
      indices[(dim * entries) + entry] = place % shape[dim];
    }
  }
  std::vector<std::int64_t> values_shape(shape.begin() + dims, shape.end());
  values_shape.insert(values_shape.begin(), entries);
  const at::Tensor values = Empty(values_shape, ScalarTypeOf(recorded.dtype()));
  Fill(values, {.need = {.pattern = kPositive}, .seed = recipe.seed});
  return at::_sparse_coo_tensor_unsafe(
      ToTensor(indices).view({dims, entries}), values, {shape.data(), shape.size()},
      values.options().layout(at::kSparse), /*is_coalesced=*/entries <= places);
}

}  // namespace

at::Tensor GenerateBlock(std::int64_t count, at::ScalarType type, const Recipe& recipe) {
  DataNeed need = recipe.need;
  if (count == 0) return Empty({0}, at::kByte);
  if (need.saved) {
    const at::Tensor saved = Empty({count}, type);
    if (FillFromFile(saved, need)) return AsBytes(saved);
  }
  if (need.number && count == 1) return BytesAs(type, ToTensor(std::vector{*need.number}));
  if (std::ssize(need.values) == count) return BytesAs(type, ToTensor(need.values));
  if (!IsIntegerPattern(need.pattern) && (c10::isFloatingType(type) || c10::isComplexType(type))) {
    return BytesAs(type, ToTensor(GenerateFloats(std::min(count, kPeriod), recipe)));
  }
  if (type == at::kBool && !need.bounds && count > 1) need.bounds = Bounds{0, 1};
  // Don't repeat indices into a large table, or the rows that are read would fit in the cache.
  const bool may_repeat =
      !IsIntegerPattern(need.pattern) && (!need.bounds || need.bounds->max < kPeriod);
  return BytesAs(type, ToTensor(GenerateIntegers(may_repeat ? std::min(count, kPeriod) : count,
                                                 need, recipe.seed)));
}

void Tile(const at::Tensor& tensor, const at::Tensor& block) {
  const auto size = static_cast<std::int64_t>(tensor.nbytes());
  const std::int64_t period = block.numel();
  if (size == 0 || period == 0) return;
  if (tensor.is_cpu()) {
    char* const bytes = BytesOf(tensor).data();
    for (std::int64_t at = 0; at < size; at += period) {
      std::memcpy(bytes + at, block.const_data_ptr(), std::min(period, size - at));
    }
    return;
  }
  const at::Tensor bytes = AsBytes(tensor.view({-1}));
  const std::int64_t whole = size / period * period;
  bytes.narrow(0, 0, whole).view({size / period, period}).copy_(block);
  bytes.narrow(0, whole, size - whole).copy_(block.narrow(0, 0, size - whole));
}

void Fill(const at::Tensor& tensor, const Recipe& recipe) {
  Tile(tensor, GenerateBlock(tensor.numel(), tensor.scalar_type(), recipe));
}

at::Tensor Generate(const RecordedTensor& recorded, const Recipe& recipe, c10::Device device) {
  const at::IntArrayRef shape(recorded.shape().data(), recorded.shape().size());
  if (device.is_meta()) return at::detail::empty_meta(shape, ScalarTypeOf(recorded.dtype()));
  if (recorded.is_sparse()) return GenerateSparse(recorded, recipe).to(device);
  at::Tensor tensor = Empty(shape, ScalarTypeOf(recorded.dtype()));
  if (const auto dim = recipe.need.along; dim && tensor.dim() > 1 && !recipe.need.saved) {
    const at::Tensor row = Empty({tensor.size(*dim)}, tensor.scalar_type());
    Fill(row, recipe);
    tensor.transpose(*dim, -1).copy_(row);
  } else {
    Fill(tensor, recipe);
  }
  if (recipe.need.pattern == kPositiveDefinite && tensor.dim() >= 2) {
    tensor = tensor.add(tensor.mH()).contiguous();
    // Diagonal dominance makes the matrix positive definite.
    tensor.diagonal(0, -2, -1).fill_(2 * (tensor.size(-1) + 1));
  }
  return tensor.to(device);
}

bool Satisfies(const at::Tensor& tensor, const DataNeed& need) {
  if (tensor.is_sparse()) return need.pattern != kSparseEntries || tensor._nnz() == need.count;
  if (tensor.numel() == 0 || tensor.is_meta()) return true;
  if (need.pattern == kPositive) {
    return tensor.ge(0).logical_and(tensor.isfinite()).all().item<bool>() &&
           tensor.max().item<double>() > 0;
  }
  if (need.pattern == kProbability) {
    return tensor.ge(0).logical_and(tensor.le(1)).all().item<bool>();
  }
  if (need.pattern == kPositiveDefinite) {
    return false;  // Assume not, as checking would take a factorization.
  }
  if (need.pattern == kNonZeroCount && need.values.empty()) {
    return tensor.count_nonzero().item<std::int64_t>() == need.count;
  }
  if (need.saved) {
    const at::Tensor saved = Empty(tensor.sizes(), tensor.scalar_type());
    if (FillFromFile(saved, need)) return saved.equal(tensor.cpu());
  }
  if (need.along && tensor.dim() > 1) {
    return false;  // Assume not, as only running the operator would tell.
  }
  // Floats are read as their bits, which is enough to count distinct values and runs.
  const at::Tensor numbers =
      (tensor.is_floating_point() ? tensor.to(at::kDouble).view(at::kLong) : tensor.to(at::kLong))
          .cpu()
          .contiguous();
  return IntegersSatisfy(
      {numbers.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(numbers.numel())}, need);
}

}  // namespace et
