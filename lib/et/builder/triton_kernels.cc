#include <nlohmann/json.hpp>

#include "et/base/files.h"
#include "et/builder/unseen_code.h"
#include "et/ops/added_ops.h"
#include "et/ops/labels.h"

namespace et {
namespace {

// Describes the launch of an Inductor kernel in the format of the recorder's notes. The node's
// inputs are the kernel's arguments, then (in older PyTorch) the grid as a string, then the stream.
nlohmann::json LaunchOf(const Node& node) {
  nlohmann::json launch = {
      {"name", node.name}, {"inductor", true}, {"file", node.Attr("kernel_file").text()}};
  nlohmann::json& arguments = launch["arguments"] = nlohmann::json::array();
  int tensors = 0;
  for (const Value& value : node.inputs.first(node.inputs.size() - 1)) {
    if (value.tensor() != nullptr) {
      arguments.push_back({{"tensor", tensors++}});
    } else if (const auto integer = value.integer()) {
      arguments.push_back(*integer);
    } else if (const auto number = value.number()) {
      arguments.push_back(*number);
    } else if (const auto flag = value.boolean()) {
      arguments.push_back(*flag);
    } else if (value.is(Value::Kind::kNone)) {
      arguments.push_back(nullptr);
    } else {
      launch["grid"] = value.is(Value::Kind::kList) ? ToText(value) : std::string(value.text());
    }
  }
  return launch;
}

bool AddTritonKernel(Builder& builder, NodeIndex index, const CodeNote* note,
                     const std::filesystem::path& resources) {
  const Node& node = builder.nodes()[index];
  std::optional<Node> call = MakeTritonCall(
      builder,
      note != nullptr ? nlohmann::json::parse(note->record, nullptr, false) : LaunchOf(node),
      node.name, TensorsAt(builder, node.inputs, index), resources);
  if (!call) return false;
  call->record_id = node.record_id;
  builder.SupersedeInside(index);
  builder.Set(index, Standing::kDescribed);
  builder.Add({index}, {*call});
  return true;
}

}  // namespace

std::optional<Node> MakeTritonCall(Builder& builder, nlohmann::json launch, std::string_view name,
                                   std::span<const RecordedTensor> tensors,
                                   const std::filesystem::path& resources) {
  if (!launch.is_object() || !launch["file"].is_string() || tensors.empty()) return std::nullopt;
  const auto file = FindFileInside(resources, launch["file"].get<std::string>());
  if (!file) return std::nullopt;
  launch["file"] = std::filesystem::absolute(*file).string();
  launch.erase("triton");
  // Traces don't record which tensors a kernel writes, so assume that it overwrites them all.
  return builder.MakeCall(kTritonOp, name,
                          launch.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
                          tensors, std::vector(tensors.size(), Access::kOverwrite), {});
}

void AddTritonKernels(Builder& builder, const Notes* notes,
                      const std::filesystem::path& resources) {
  const std::vector<Node>& nodes = builder.nodes();
  const CallTree& tree = builder.tree();
  std::vector<NodeIndex> inductor_kernels;
  for (NodeIndex index = 0; index < std::ssize(nodes); ++index) {
    if (builder.StandingOf(index) != Standing::kRecorded || !IsTritonKernel(nodes[index])) continue;
    const CodeNote* const note = CodeNoteOf(notes, nodes[index]);
    if (AddTritonKernel(builder, index, note, resources) && note == nullptr) {
      inductor_kernels.push_back(index);
    }
  }
  // On a GPU, Inductor runs only Triton kernels and operators, so the compiled regions around these
  // kernels hide no other work.
  std::set<NodeIndex> seen;
  for (NodeIndex around : inductor_kernels) {
    while ((around = tree.parent(around)) != kNoNode && seen.insert(around).second) {
      if (IsUnseenCode(nodes[around])) builder.Set(around, Standing::kDescribed);
    }
  }
}

}  // namespace et
