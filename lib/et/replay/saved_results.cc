#include "et/replay/saved_results.h"

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>
#include <fmt/format.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <algorithm>
#include <utility>

#include "et/backend/flat_tensors.h"
#include "et/base/files.h"
#include "et/base/text.h"

namespace et {
namespace {

constexpr std::int64_t kFormatVersion = 1;

std::vector<at::Tensor> Snapshot(const std::vector<at::Tensor>& tensors) {
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  std::vector<at::Tensor> copies = FlatTensors({.inputs = tensors}).inputs();
  for (at::Tensor& copy : copies) copy = copy.cpu().clone();
  return copies;
}

// After a send, or a reduce on a rank that is not the root, the buffer's contents are unspecified.
bool HasResult(const PreparedComm& call) {
  const Collective& collective = call.collective;
  return collective.kind != CollectiveKind::kSend &&
         (collective.kind != CollectiveKind::kReduce || collective.root == call.group_rank());
}

bool HaveSizes(const std::vector<at::Tensor>& tensors, const std::vector<std::int64_t>& sizes) {
  return std::ranges::equal(tensors, sizes, {},
                            [](const at::Tensor& tensor) { return tensor.numel(); });
}

}  // namespace

SavedResults::SavedResults(std::unique_ptr<CommBackend> real, AccuracyOptions options, int rank)
    : BackendWrapper(std::move(real)), options_(std::move(options)), rank_(rank) {}

std::filesystem::path SavedResults::FileIn(const std::filesystem::path& folder) const {
  return folder / fmt::format("et_data_accuracy_{}_0.pt", rank_);
}

Status SavedResults::Load(std::span<const PreparedComm> calls) {
  calls_ = calls;
  if (!options_.check_against) return Ok();
  const std::string file = FileIn(*options_.check_against);
  const Result<std::string> bytes = ReadFile(file);
  if (!bytes.ok()) return bytes.error();
  try {
    const auto saved = torch::jit::pickle_load({bytes->begin(), bytes->end()}).toGenericDict();
    if (saved.at("format_version").toInt() != kFormatVersion) {
      return UsageError(file + " was saved by a newer version of this program");
    }
    for (const c10::IValue& entry : saved.at("calls").toListRef()) {
      IoTensors& tensors = expected_.emplace_back();
      for (const auto& [side, name] :
           {std::pair(&tensors.inputs, "inputs"), {&tensors.outputs, "outputs"}}) {
        for (const c10::IValue& tensor : entry.toGenericDict().at(name).toListRef()) {
          side->push_back(tensor.toTensor());
        }
      }
    }
  } catch (const std::exception& error) {
    return UsageError(fmt::format("{} does not hold results that this program saved: {}", file,
                                  FirstLine(error.what())));
  }
  const bool fits =
      std::ranges::equal(expected_, calls, [](const IoTensors& saved, const PreparedComm& call) {
        return HaveSizes(saved.inputs, call.collective.in_numel) &&
               (!HasResult(call) || HaveSizes(saved.outputs, call.collective.out_numel));
      });
  return fits ? Ok() : UsageError(file + " was saved from other collectives than these");
}

Result<std::unique_ptr<Work>> SavedResults::Launch(const PreparedComm& call,
                                                   const IoTensors& tensors) {
  const std::size_t number = seen_.size();
  if (number == calls_.size()) return real().Launch(call, tensors);
  if (options_.check_against) {
    const FlatTensors targets({.outputs = tensors.inputs});
    for (std::size_t i = 0; i < tensors.inputs.size(); ++i) {
      targets.outputs()[i].copy_(expected_[number].inputs[i]);
    }
    targets.CopyBack();
  }
  seen_.push_back({.inputs = Snapshot(tensors.inputs)});
  Result<std::unique_ptr<Work>> work = real().Launch(call, tensors);
  if (!work.ok() || !HasResult(call)) return work;
  return RunAfterWait(*std::move(work),
                      [this, number, tensors] { NoteOutputs(number, tensors.outputs); });
}

void SavedResults::NoteOutputs(std::size_t number, const std::vector<at::Tensor>& outputs) {
  seen_[number].outputs = Snapshot(outputs);
  for (std::size_t i = 0; options_.check_against && i < outputs.size(); ++i) {
    const at::ScalarType wide = outputs[i].is_complex() ? at::kComplexDouble : at::kDouble;
    const at::Tensor actual = seen_[number].outputs[i].to(wide);
    const at::Tensor saved = expected_[number].outputs[i].to(wide);
    const at::Tensor wrong = actual
                                 .isclose(saved, options_.relative_tolerance,
                                          options_.absolute_tolerance, /*equal_nan=*/true)
                                 .logical_not()
                                 .nonzero();
    if (wrong.numel() == 0) continue;
    const auto first = wrong[0].item<std::int64_t>();
    mismatches_.Add(Rule::kWrongCollectiveResult, calls_[number].collective.node,
                    fmt::format("[Data accuracy] {}: {} of output {} differ from those saved; "
                                "element {} is {:g}, but was {:g}",
                                calls_[number].description, Counted(wrong.numel(), "element"), i,
                                first, actual[first].item().toComplexDouble().real(),
                                saved[first].item().toComplexDouble().real()));
  }
}

Status SavedResults::Save() const {
  if (!options_.save_into) return Ok();
  const auto dictionary = [] {
    return c10::impl::GenericDict(c10::StringType::get(), c10::AnyType::get());
  };
  const auto list = [](const std::vector<at::Tensor>& tensors) {
    const c10::impl::GenericList items(c10::AnyType::get());
    for (const at::Tensor& tensor : tensors) items.push_back(tensor);
    return items;
  };
  const c10::impl::GenericList calls(c10::AnyType::get());
  for (std::size_t number = 0; number < seen_.size(); ++number) {
    const c10::impl::GenericDict call = dictionary();
    call.insert("node", calls_[number].collective.node);
    call.insert("call", calls_[number].description);
    call.insert("inputs", list(seen_[number].inputs));
    call.insert("outputs", list(seen_[number].outputs));
    calls.push_back(call);
  }
  const c10::impl::GenericDict saved = dictionary();
  saved.insert("format_version", kFormatVersion);
  saved.insert("calls", calls);
  const std::vector<char> bytes = torch::jit::pickle_save(saved);
  return WriteAtomically(FileIn(*options_.save_into), {bytes.data(), bytes.size()});
}

}  // namespace et
