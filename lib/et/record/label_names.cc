#include "et/record/label_names.h"

#include <fmt/format.h>

#include <regex>

#include "et/ops/labels.h"

namespace et {
namespace {

bool Matches(std::string_view name, const std::regex& form) {
  return name.size() < 256 && std::regex_match(name.begin(), name.end(), form);
}

// Whether the name is one of PyTorch's own labels. A job can give a label any name, so the patterns
// are strict enough that no text of the job's can match.
bool IsListed(std::string_view name, at::RecordScope scope) {
  static const std::regex kAnywhere(
      R"(ProfilerStep#\d{1,9}|Torch-Compiled Region(: \d{1,6}/\d{1,6}(_\d)?)?|)"
      R"(## et_replay (graph|results) ##|CompiledFunction(Backward)?|Python(Subclass|DispatchMode)|)"
      R"(enumerate\(DataLoader\)#_(SingleProcess|MultiProcessing)DataLoaderIter\.__next__|)"
      R"((gloo|nccl|xccl|ucc|mpi):_?(all_?reduce|sparse_all_reduce|all_?gather|reduce_scatter|)"
      R"(all_?to_?all|broadcast|reduce|gather|scatter|send|recv|recvAnySource|barrier|coalesced))"
      R"((_base|_coalesced|_into_tensor_coalesced|_tensor_coalesced|_barrier)?|)"
      R"((torch::distributed::|torch\.distributed\.ddp\.)reducer::)"
      R"((mul_out|copy_bucket_to_grad|search_unused_parameters))");
  // PyTorch's own backward nodes have a digit after "Backward". Custom autograd functions do not.
  static const std::regex kBackward(
      R"([A-Za-z0-9]+Backward\d(_copy)?|)"
      R"(torch::autograd::(AccumulateGrad|CopySlices|CopyBackwards|GraphRoot|UndefinedGrad(Backward)?))");
  return Matches(name, kAnywhere) ||
         (scope == at::RecordScope::BACKWARD_FUNCTION && Matches(name, kBackward)) ||
         (scope == at::RecordScope::FUNCTION && IsParamComms({.name = name}));
}

}  // namespace

const std::string& LabelNames::Rename(std::string_view name, at::RecordScope scope) {
  const auto [entry, is_new] = chosen_.try_emplace({std::string(name), scope});
  if (is_new) entry->second = Choose(name, scope);
  return entry->second;
}

std::string LabelNames::Choose(std::string_view name, at::RecordScope scope) {
  constexpr std::string_view kEvaluate = "autograd::engine::evaluate_function: ";
  if (name.starts_with(kEvaluate) && scope == at::RecordScope::FUNCTION) {
    return std::string(kEvaluate) +
           Rename(name.substr(kEvaluate.size()), at::RecordScope::BACKWARD_FUNCTION);
  }
  if (IsListed(name, scope)) return std::string(name);
  if (const Node node{.name = name}; IsOptimizerStep(node)) {
    const std::string_view method = name.substr(name.find('#') + 1);
    const std::string_view kind = method.substr(0, method.find('.'));
    return fmt::format("Optimizer.step#{}.step",
                       IsStockOptimizerStep(node) ? std::string(kind) : Number(name));
  }
  for (const std::string_view start :
       {"## Call CompiledFxGraph ", "FSDP::", "FullyShardedDataParallel._", "_native::", "triton_",
        "gloo:", "nccl:", "torch::autograd::CppNode", "torch::", "torch."}) {
    // FSDP appends a space and the module's name. Drop both, so each FSDP phase gets one number.
    const bool is_fsdp = start == "FSDP::";
    if (name.starts_with(start)) {
      return std::string(start) + Number(is_fsdp ? name.substr(0, name.find(' ')) : name);
    }
  }
  for (const std::string_view end : {"Backward", " (dynamo_timed)"}) {
    if (name.ends_with(end)) return Number(name.substr(0, name.size() - end.size())).append(end);
  }
  return Number(name);
}

std::string LabelNames::Number(std::string_view name) {
  return fmt::format("name_{}",
                     numbers_.try_emplace(std::string(name), numbers_.size()).first->second);
}

}  // namespace et
