#include <ATen/EmptyTensor.h>
#include <ATen/ops/linalg_cholesky.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <set>

#include "et/backend/device.h"
#include "et/tensors/digest.h"
#include "et/tensors/generator.h"

namespace et {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum DataNeed::Pattern;
using Integers = std::vector<std::int64_t>;

at::Tensor Make(const Integers& shape, DType dtype, const Recipe& recipe = {},
                const std::string& device = "cpu") {
  const TensorLayout layout{.dtype = dtype, .device = device, .shape = shape};
  return Generate({.layout = &layout}, recipe, CpuDevice().Place(device));
}

at::Tensor MakeSparse(const Integers& shape, const DataNeed& need = {}) {
  return Make(shape, DType::kFloat32, {need}, /*device=*/"");
}

template <typename Number>
at::Tensor ToTensor(const std::vector<Number>& numbers) {
  const at::Tensor tensor =
      at::detail::empty_cpu({std::ssize(numbers)}, c10::CppTypeToScalarType<Number>::value);
  std::ranges::copy(numbers, tensor.mutable_data_ptr<Number>());
  return tensor;
}

Integers ToIntegers(const at::Tensor& tensor) {
  const at::Tensor wide = tensor.to(at::kLong);
  const std::span<const std::int64_t> numbers(wide.const_data_ptr<std::int64_t>(), wide.numel());
  return {numbers.begin(), numbers.end()};
}

struct PatternCase {
  std::string name;
  DataNeed need;
  Integers good;
  std::vector<Integers> bad;  // Each breaks the need in one way.
};

std::ostream& operator<<(std::ostream& out, const PatternCase& tested) {
  return out << tested.name;
}

class IntegerPattern : public ::testing::TestWithParam<PatternCase> {};

TEST_P(IntegerPattern, IsMetByGeneratedData) {
  const DataNeed& need = GetParam().need;
  for (const DType dtype : {DType::kInt64, DType::kInt32, DType::kUInt8}) {
    for (std::uint64_t seed = 0; seed < 5; ++seed) {
      const at::Tensor tensor = Make({std::ssize(GetParam().good)}, dtype, {need, 1, seed});
      EXPECT_TRUE(Satisfies(tensor, need)) << ::testing::PrintToString(ToIntegers(tensor));
    }
  }
}

TEST_P(IntegerPattern, TellsGoodDataFromBad) {
  EXPECT_TRUE(Satisfies(ToTensor(GetParam().good), GetParam().need));
  for (const Integers& bad : GetParam().bad) {
    EXPECT_FALSE(Satisfies(ToTensor(bad), GetParam().need)) << ::testing::PrintToString(bad);
  }
}

TEST_P(IntegerPattern, IsMetByNoElements) {
  EXPECT_THAT(GenerateIntegers(0, GetParam().need, 0), IsEmpty());
  EXPECT_TRUE(IntegersSatisfy({}, GetParam().need));
  EXPECT_TRUE(Satisfies(Make({0, 3}, DType::kInt64, {GetParam().need}), GetParam().need));
}

std::vector<PatternCase> PatternCases() {
  constexpr Bounds kDigits{0, 9};
  return {
      {"Bounded", {kAny, Bounds{2, 5}}, {2, 5, 3}, {{1, 3}, {3, 6}}},
      {"IgnoreIndex", {.bounds = kDigits, .also_valid = -100}, {0, -100, 9}, {{0, -99}}},
      {"Offsets", {kOffsets, kDigits}, {0, 4, 4, 7}, {{1, 4}, {0, 5, 4}, {0, 10}}},
      {"OffsetsToEnd", {kOffsetsToEnd, kDigits}, {0, 4, 4, 9}, {{0, 4, 8}, {0, 9, 8}}},
      {"ReachesMax", {kReachesMax, kDigits}, {3, 9, 0}, {{3, 8, 0}, {9, 10}}},
      {"NonZeroCount", {kNonZeroCount, {}, 2}, {0, 7, 0, -1, 0}, {{0, 7, 0}, {1, 1, 1}}},
      {"DistinctCount", {kDistinctCount, {}, 3}, {5, 1, 5, 2, 1}, {{5, 1, 5}, {1, 2, 3, 4}}},
      {"BoundedDistinctCount", {kDistinctCount, Bounds{4, 6}, 3}, {4, 6, 5, 4}, {{3, 4, 5}}},
      {"RunCount", {kRunCount, {}, 3}, {5, 5, 1, 5, 5}, {{5, 5, 1}, {5, 1, 5, 1}}},
      {"Sum", {kSum, {}, 11}, {0, 10, 1}, {{5, 5}, {12, -1}}},
      {"DescendingSum",
       {kDescendingSum, Bounds{1, 5}, 10},
       {5, 3, 1, 1},
       {{4, 4, 2}, {5, 2, 3}, {5, 3, 1}, {5, 5, 0}}},
  };
}

INSTANTIATE_TEST_SUITE_P(Every, IntegerPattern, ::testing::ValuesIn(PatternCases()),
                         ::testing::PrintToStringParamName());

TEST(GeneratedIntegers, AreOnesWhenNothingIsKnown) {
  EXPECT_THAT(ToIntegers(Make({9}, DType::kInt64)), Each(1));
  EXPECT_THAT(ToIntegers(Make({}, DType::kBool)), ElementsAre(1));
}

TEST(GeneratedIntegers, CoverTheirBoundsButAvoidNegativeIndices) {
  const Integers indices = GenerateIntegers(200, {kAny, Bounds{-3, 2}}, 0);
  EXPECT_THAT(std::set(indices.begin(), indices.end()), ElementsAre(0, 1, 2));
  const Integers negative = GenerateIntegers(200, {kAny, Bounds{-3, -2}}, 0);
  EXPECT_THAT(std::set(negative.begin(), negative.end()), ElementsAre(-3, -2));
  const Integers mask = ToIntegers(Make({200}, DType::kBool));
  EXPECT_THAT(std::set(mask.begin(), mask.end()), ElementsAre(0, 1));
}

TEST(GeneratedIntegers, DoNotRepeatAsIndicesIntoALargeTable) {
  const Integers indices = ToIntegers(Make({10'000}, DType::kInt64, {{kAny, Bounds{0, 1 << 30}}}));
  EXPECT_GT(std::set(indices.begin(), indices.end()).size(), 9'900U);
}

TEST(GeneratedIntegers, ComeAsCloseAsTheyCanToACountOutOfReach) {
  const DataNeed need{kNonZeroCount, {}, 7};
  const Integers numbers = GenerateIntegers(3, need, 0);
  EXPECT_THAT(numbers, ElementsAre(1, 1, 1));
  EXPECT_FALSE(IntegersSatisfy(numbers, need));
  EXPECT_TRUE(IntegersSatisfy(Integers{1, 0, 2}, {kNonZeroCount, {}, 2}));
}

TEST(GeneratedFloats, MeetPatternsThatCountValues) {
  for (const DataNeed::Pattern pattern : {kNonZeroCount, kDistinctCount, kRunCount}) {
    const at::Tensor tensor = Make({4, 5}, DType::kFloat32, {{pattern, {}, 6}});
    EXPECT_TRUE(Satisfies(tensor, {pattern, {}, 6}));
    EXPECT_FALSE(Satisfies(tensor, {pattern, {}, 7}));
  }
  EXPECT_TRUE(Satisfies(ToTensor<float>({0.25, 0.5, 0.25}), {kDistinctCount, {}, 2}));
}

TEST(GeneratedFloats, ArePositiveOnRequest) {
  const at::Tensor tensor = Make({500}, DType::kBFloat16, {{kPositive}});
  EXPECT_GT(tensor.min().item<double>(), 0);
  EXPECT_TRUE(Satisfies(tensor, {kPositive}));
  for (const double bad : {-1.0, std::numeric_limits<double>::infinity(), std::nan("")}) {
    EXPECT_FALSE(Satisfies(ToTensor<double>({1, bad}), {kPositive})) << bad;
  }
  EXPECT_FALSE(Satisfies(ToTensor<double>({0, 0}), {kPositive}));
}

TEST(GeneratedFloats, AreProbabilitiesWithAFiniteLogitOnRequest) {
  for (const std::int64_t count : {1, 500}) {
    const at::Tensor tensor = Make({count}, DType::kFloat16, {{kProbability}});
    EXPECT_GT(tensor.min().item<double>(), 0);
    EXPECT_LT(tensor.max().item<double>(), 1);
    EXPECT_TRUE(Satisfies(tensor, {kProbability}));
  }
  for (const double bad : {-0.1, 1.1, std::nan("")}) {
    EXPECT_FALSE(Satisfies(ToTensor<double>({0.5, bad}), {kProbability})) << bad;
  }
}

TEST(GeneratedFloats, ArePositiveDefiniteOnRequestButNeverTakenToBe) {
  for (const DType dtype : {DType::kFloat32, DType::kComplex128}) {
    const at::Tensor matrices = Make({3, 20, 20}, dtype, {{kPositiveDefinite}});
    const at::Tensor factors = at::linalg_cholesky(matrices);
    EXPECT_TRUE(factors.matmul(factors.mH()).allclose(matrices, 1e-4, 1e-4));
    EXPECT_FALSE(Satisfies(matrices, {kPositiveDefinite}));
  }
}

TEST(GeneratedFloats, AreFiniteSignedAndNotDenormal) {
  constexpr double kSmallestNormalHalf = 0x1p-14;
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    for (const std::int64_t fan_in : {0, 1, 1 << 20}) {
      const at::Tensor numbers = Make({10'000}, dtype, {.fan_in = fan_in}).to(at::kDouble);
      EXPECT_GE(numbers.abs().min().item<double>(), kSmallestNormalHalf);
      EXPECT_LE(numbers.abs().max().item<double>(), 1);
      EXPECT_NEAR(numbers.sign().mean().item<double>(), 0, 0.1);
    }
  }
}

TEST(GeneratedFloats, KeepTheScaleOfWhatTheyMultiply) {
  const at::Tensor weights = Make({8, 1024}, DType::kFloat32, {.fan_in = 1024});
  EXPECT_NEAR(weights.square().sum(1).mean().item<double>(), 1, 0.05);
  EXPECT_FALSE(weights[0].equal(weights[4]));
  EXPECT_EQ(Make({}, DType::kFloat64).item<double>(), 1);
}

TEST(Generate, FollowsTheSeed) {
  for (const auto& [dtype, need] : {std::pair(DType::kFloat32, DataNeed()),
                                    std::pair(DType::kInt64, DataNeed{kAny, Bounds{0, 99}}),
                                    std::pair(DType::kBool, DataNeed{kNonZeroCount, {}, 32})}) {
    const at::Tensor first = Make({64}, dtype, {.need = need, .seed = 1});
    EXPECT_TRUE(first.equal(Make({64}, dtype, {.need = need, .seed = 1})));
    EXPECT_FALSE(first.equal(Make({64}, dtype, {.need = need, .seed = 2})));
  }
}

TEST(Generate, MakesEveryDType) {
  for (const DTypeInfo& info : KnownDTypes()) {
    SCOPED_TRACE(info.name);
    const at::Tensor tensor = Make({3, 2000}, info.dtype);
    EXPECT_THAT(tensor.sizes(), ElementsAre(3, 2000));
    EXPECT_EQ(tensor.scalar_type(), ScalarTypeOf(info.dtype));
    EXPECT_EQ(tensor.element_size(), info.item_size);
    EXPECT_TRUE(tensor.view(at::kByte).equal(Make({3, 2000}, info.dtype).view(at::kByte)));
    if (info.epsilon == 0) continue;
    const at::Tensor magnitudes = tensor.to(at::kComplexDouble).abs();
    EXPECT_TRUE(magnitudes.gt(0).logical_and(magnitudes.le(1)).all().item<bool>());
  }
}

TEST(Generate, MakesMetaTensorsWithoutData) {
  const at::Tensor tensor = Make({1 << 20, 1 << 20}, DType::kInt64, {}, "meta");
  EXPECT_TRUE(tensor.is_meta());
  EXPECT_TRUE(Satisfies(tensor, {kSum, {}, 3}));
}

TEST(GeneratedSparse, HasFewEntriesUnlessTold) {
  const at::Tensor gradient = MakeSparse({1000, 4});
  EXPECT_THAT(gradient._values().sizes(), ElementsAre(64, 4));
  EXPECT_EQ(gradient.to_dense().count_nonzero().item<int>(), 64 * 4);
  EXPECT_TRUE(Satisfies(gradient, {}));
  EXPECT_EQ(MakeSparse({0, 4})._nnz(), 0);
}

TEST(GeneratedSparse, HasTheEntriesAskedFor) {
  const DataNeed need{.pattern = kSparseEntries, .count = 5, .sparse_dims = 2};
  const at::Tensor tensor = MakeSparse({3, 4}, need);
  EXPECT_EQ(tensor.sparse_dim(), 2);
  EXPECT_EQ(tensor.to_dense().count_nonzero().item<int>(), 5);
  EXPECT_TRUE(Satisfies(tensor, need));
  EXPECT_FALSE(Satisfies(tensor, {kSparseEntries, {}, 6}));

  const at::Tensor crowded = MakeSparse({2, 2}, need);
  EXPECT_FALSE(crowded.is_coalesced());
  EXPECT_EQ(crowded.coalesce()._nnz(), 4);
}

class SavedData : public ::testing::Test {
 protected:
  void SetUp() override { std::ofstream(file_, std::ios::binary) << "\x07\x02\x05"; }
  void TearDown() override { std::filesystem::remove(file_); }

  const std::filesystem::path file_ =
      ::testing::TempDir() + "et_saved_" + std::to_string(getpid()) + ".dat";
};

TEST_F(SavedData, IsUsedAsItIs) {
  const DataNeed need{.bounds = Bounds{0, 9}, .saved = file_};
  const at::Tensor tensor = Make({3}, DType::kUInt8, {need});
  EXPECT_THAT(ToIntegers(tensor), ElementsAre(7, 2, 5));
  EXPECT_TRUE(Satisfies(tensor, need));
  EXPECT_FALSE(Satisfies(tensor.flip(0), need));
}

TEST_F(SavedData, IsIgnoredIfMissingOfAnotherSizeOrInvalid) {
  EXPECT_THAT(ToIntegers(Make({3}, DType::kUInt8, {{.saved = file_ / "missing"}})), Each(1));
  EXPECT_THAT(ToIntegers(Make({4}, DType::kUInt8, {{.saved = file_}})), Each(1));
  const DataNeed need{.bounds = Bounds{3, 3}, .saved = file_};
  const at::Tensor tensor = Make({3}, DType::kUInt8, {need});
  EXPECT_THAT(ToIntegers(tensor), Each(3));
  EXPECT_TRUE(Satisfies(tensor, need));
}

TEST(SampleElements, SpreadsFromTheFirstElementToTheLast) {
  const at::Tensor tensor = ToTensor<int>({0, 1, 2, 3, 4, 5, 6});
  EXPECT_THAT(SampleElements(tensor, 3), ElementsAre(0, 3, 6));
  EXPECT_THAT(SampleElements(tensor[5], 3), ElementsAre(5));
  EXPECT_THAT(SampleElements(tensor.slice(0, 1).view({2, 3}).t(), 9),
              ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(SampleElements(tensor.mul(c10::complex<double>(2, 9)), 2), ElementsAre(0, 12));
}

TEST(SampleElements, IsEmptyWhereThereAreNoNumbersToRead) {
  for (const at::Tensor& tensor : {at::Tensor(), MakeSparse({4}), Make({4}, DType::kBits8),
                                   Make({4}, DType::kFloat32, {}, "meta"), ToTensor<int>({})}) {
    EXPECT_THAT(SampleElements(tensor, 3), IsEmpty());
  }
}

TEST(DigestOf, NoticesAnyElementAndTheOrderOfPieces) {
  const at::Tensor large = Make({10'000}, DType::kFloat32);
  const at::Tensor small = ToTensor<float>({1, 2});
  const auto hash = [](const std::vector<at::Tensor>& pieces) {
    return DigestOf(pieces, /*with_samples=*/false).hash;
  };
  const std::uint64_t original = hash({large, small});
  EXPECT_EQ(hash({large.clone(), ToTensor<float>({}), small}), original);
  EXPECT_NE(hash({small, large}), original);
  large[4321].neg_();
  EXPECT_NE(hash({large, small}), original);
}

TEST(DigestOf, SamplesEachPieceOnRequest) {
  const std::vector<at::Tensor> pieces = {ToTensor<float>({1, 2}), ToTensor<float>({3})};
  EXPECT_THAT(DigestOf(pieces, /*with_samples=*/true).samples, ElementsAre(1, 2, 3));
  EXPECT_THAT(DigestOf(pieces, /*with_samples=*/false).samples, IsEmpty());
}

}  // namespace
}  // namespace et
