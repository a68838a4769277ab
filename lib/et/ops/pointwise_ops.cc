#include <algorithm>
#include <array>
#include <cmath>

#include "et/base/numbers.h"
#include "et/ops/input_needs.h"
#include "et/ops/op_info.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

using enum DataNeed::Pattern;

double UnroundOperand(const Node& /*node*/, std::string_view argument, double recorded) {
  return argument == "other" || argument == "scalar" ? AsEpsilon(recorded) : recorded;
}

double UnroundMinimum(const Node& /*node*/, std::string_view argument, double recorded) {
  return argument == "min" ? AsEpsilon(recorded) : recorded;
}

double UnroundStep(const Node& node, std::string_view argument, double step) {
  const RecordedTensor* const result = FirstResult(node);
  if (argument != "step" || result == nullptr || result->numel() == 0) return step;
  const double span =
      node.Argument("end").number().value_or(0) - node.Argument("start").number().value_or(0);
  const auto count = static_cast<double>(result->numel());
  if (!std::isnormal(span) || std::ceil(span / step) == count) return step;
  return NudgedBetween(step, span / count, span / std::max(count - 1, 0.5));
}

// aten::equal stops at the first difference. If the recorded call returned true, give it two
// tensors of zeros, so that the replay also compares every element.
void NeedsEqualTensors(InputNeeds& op) {
  if (op.node().outputs.empty() || op.node().outputs.front().boolean() != true) return;
  for (const auto argument : {"self", "other"}) op.RequireInstead(argument, {kNonZeroCount});
}

// Element-wise arithmetic, random sampling, and other operators that accept only some values.
constexpr auto kPointwiseOps = std::to_array<OpInfo>({
    {.names = "aten::add aten::add_ aten::_foreach_add aten::_foreach_add_ aten::_foreach_div "
              "aten::_foreach_div_ aten::_foreach_clamp_min_",
     .unround = UnroundOperand},
    {.names = "aten::clamp aten::clamp_ aten::clamp_min aten::clamp_min_",
     .unround = UnroundMinimum},
    {.names = "aten::arange", .unround = UnroundStep},
    {.names = "aten::maximum aten::_foreach_maximum_ aten::masked_fill",
     .elements = Elements::kRearranged},
    {.names = "aten::sort", .elements = Elements::kRearranged, .work_follows_values = true},
    {.names = "aten::argsort aten::topk aten::kthvalue aten::median aten::searchsorted "
              "aten::bucketize aten::grid_sampler aten::grid_sampler_2d aten::grid_sampler_3d "
              "aten::linalg_eig aten::linalg_eigh aten::linalg_svd aten::linalg_matrix_exp",
     .work_follows_values = true},
    {.names = "aten::equal",
     .work_follows_values = true,
     .needs = NeedsEqualTensors,
     .reads_on_host = Always},
    {.names = "aten::quantile aten::nanquantile",
     .work_follows_values = true,
     .needs = [](InputNeeds& op) { op.Require("q", {kProbability}); }},
    {.names = "aten::remainder aten::remainder_ aten::fmod aten::fmod_ aten::floor_divide "
              "aten::floor_divide_",
     .needs =
         [](InputNeeds& op) {
           op.Require("other", {.pattern = kNonZeroCount, .count = Product(op.ShapeOf("other"))});
         }},
    {.names =
         "aten::sqrt aten::sqrt_ aten::_foreach_sqrt aten::_foreach_sqrt_ "
         "aten::rsqrt aten::rsqrt_ aten::_foreach_rsqrt aten::_foreach_rsqrt_ "
         "aten::log aten::log_ aten::_foreach_log aten::_foreach_log_ "
         "aten::log2 aten::log2_ aten::_foreach_log2 aten::_foreach_log2_ "
         "aten::log10 aten::log10_ aten::_foreach_log10 aten::_foreach_log10_ "
         "aten::log1p aten::log1p_ aten::_foreach_log1p aten::_foreach_log1p_ "
         "aten::pow aten::pow_ aten::_foreach_pow aten::_foreach_pow_ "
         "aten::lgamma aten::lgamma_ aten::_foreach_lgamma aten::_foreach_lgamma_ "
         "aten::reciprocal aten::reciprocal_ aten::_foreach_reciprocal aten::_foreach_reciprocal_",
     .needs = [](InputNeeds& op) { op.Prefer("self", {kPositive}); }},

    {.names = "aten::rand_like aten::randn_like aten::randint_like", .reads_only_shapes = true},
    {.names = "aten::normal_ aten::uniform_ aten::random_ aten::exponential_ aten::geometric_ "
              "aten::cauchy_ aten::log_normal_",
     .overwrites_self = true},
    {.names = "aten::_philox_normal_ aten::_philox_uniform_ aten::_philox_randint_",
     .may_be_absent = true,
     .overwrites_self = true},
    {.names = "aten::bernoulli_",
     .overwrites_self = true,
     .needs = [](InputNeeds& op) { op.Require("p", {kProbability}); }},
    {.names = "aten::bernoulli aten::logit",
     .needs = [](InputNeeds& op) { op.Require("self", {kProbability}); }},
    {.names = "aten::multinomial aten::poisson aten::_standard_gamma aten::_sample_dirichlet",
     .needs = [](InputNeeds& op) { op.Require("self", {kPositive}); }},
    {.names = "aten::normal", .needs = [](InputNeeds& op) { op.Require("std", {kPositive}); }},

    {.names = "aten::cov", .needs = [](InputNeeds& op) { op.Require("aweights", {kPositive}); }},
    {.names = "aten::linalg_cholesky aten::linalg_cholesky_ex",
     .needs = [](InputNeeds& op) { op.Require("self", {kPositiveDefinite}); }},
    {.names = "aten::cholesky",
     .may_be_absent = true,
     .needs = [](InputNeeds& op) { op.Require("self", {kPositiveDefinite}); }},
    {.names = "aten::linalg_lstsq aten::histogramdd", .has_data_dependent_shape = Always},
});

}  // namespace

std::span<const OpInfo> PointwiseOps() { return kPointwiseOps; }

}  // namespace et
