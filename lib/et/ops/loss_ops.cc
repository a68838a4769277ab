#include <array>

#include "et/ops/input_needs.h"
#include "et/ops/op_info.h"

namespace et {
namespace {

using enum DataNeed::Pattern;

void NeedsClasses(InputNeeds& op) {
  DataNeed classes = Below(SizeAt(op.ShapeOf("self"), op.ShapeOf("self").size() > 1 ? 1 : 0));
  classes.also_valid = op.node().Argument("ignore_index").integer();
  op.Require("target", classes);
  op.Prefer("target", {kProbability});
  op.Prefer("total_weight", {kPositive});
}

void NeedsLabelRows(InputNeeds& op) {
  DataNeed labels = Below(SizeAt(op.ShapeOf("self"), -1));
  labels.also_valid = -1;  // -1 ends a row's labels.
  op.Require("target", labels);
  op.Require("is_target", {kProbability});
}

void NeedsProbabilities(InputNeeds& op) {
  for (const auto argument : {"self", "target"}) op.Require(argument, {kProbability});
}

void NeedsCtcTargets(InputNeeds& op) {
  const Shape targets = op.ShapeOf("targets");
  const std::int64_t frames = SizeAt(op.ShapeOf("log_probs"), 0);
  op.Require("targets", Below(SizeAt(op.ShapeOf("log_probs"), -1)));
  op.Require("input_lengths", {.bounds = Bounds{frames, frames}});
  // Recover the longest target's length L from the recorded log_alpha, whose last size is 2L + 1.
  const std::int64_t longest =
      op.OutputShape(1).empty() ? SizeAt(targets, -1) : SizeAt(op.OutputShape(1), -1) / 2;
  op.Require("target_lengths",
             targets.size() == 1 ? DataNeed{.pattern = kSum, .count = targets.front()}
                                 : DataNeed{.pattern = kReachesMax, .bounds = Bounds{0, longest}});
}

constexpr auto kLossOps = std::to_array<OpInfo>({
    {.names = "aten::cross_entropy_loss aten::nll_loss aten::nll_loss_nd aten::nll_loss_forward "
              "aten::nll_loss_backward aten::nll_loss2d aten::nll_loss2d_forward "
              "aten::nll_loss2d_backward aten::multi_margin_loss aten::multi_margin_loss_backward",
     .needs = NeedsClasses},
    {.names = "aten::multilabel_margin_loss aten::multilabel_margin_loss_forward "
              "aten::multilabel_margin_loss_backward",
     .needs = NeedsLabelRows},
    {.names = "aten::binary_cross_entropy aten::binary_cross_entropy_backward",
     .needs = NeedsProbabilities},
    {.names = "aten::ctc_loss aten::_ctc_loss_backward", .needs = NeedsCtcTargets},
    {.names = "aten::_ctc_loss", .has_data_dependent_shape = Always, .needs = NeedsCtcTargets},
});

}  // namespace

std::span<const OpInfo> LossOps() { return kLossOps; }

}  // namespace et
