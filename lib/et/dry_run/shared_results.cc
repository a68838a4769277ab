#include "et/dry_run/shared_results.h"

#include <ATen/EmptyTensor.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <sstream>
#include <vector>

#include "et/base/files.h"

namespace et::dry_run {
namespace {

using Json = nlohmann::json;

std::string KeyOf(const std::string& signature) {
  return fmt::format("{:x}.{}", std::hash<std::string>()(signature), signature.size());
}

// Throws std::invalid_argument for a rare kind of value, which is then not shared.
Json Encode(const c10::IValue& value) {
  if (value.isTensorList()) {
    Json list = Json::array();
    for (const c10::IValue& item : value.toListRef()) list.push_back(Encode(item));
    return list;
  }
  if (value.isNone()) return nullptr;
  if (value.isInt()) return value.toInt();
  if (!value.isTensor()) throw std::invalid_argument(value.tagKind());
  const at::Tensor& tensor = value.toTensor();
  if (!tensor.defined()) return Json::object();
  return {{"dtype", static_cast<int>(tensor.scalar_type())},
          {"sizes", tensor.sizes().vec()},
          {"strides", tensor.strides().vec()}};
}

c10::IValue Decode(const Json& value) {
  if (value.is_array()) {
    c10::List<at::Tensor> list;
    for (const Json& item : value) list.push_back(Decode(item).toTensor());
    return list;
  }
  if (!value.is_object()) return value.is_null() ? c10::IValue() : value.get<std::int64_t>();
  if (value.empty()) return at::Tensor();
  using Sizes = std::vector<std::int64_t>;
  return at::Tensor(at::detail::empty_strided_meta(value["sizes"].get<Sizes>(),
                                                   value["strides"].get<Sizes>(),
                                                   value["dtype"].get<c10::ScalarType>()));
}

}  // namespace

SharedResults::SharedResults(const std::filesystem::path& file)
    : file_(open(file.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) {}

std::optional<Results> SharedResults::Find(const std::string& signature) {
  std::string text(std::max<off_t>(lseek(file_.get(), 0, SEEK_END) - read_bytes_, 0), '\0');
  text.resize(std::max<ssize_t>(pread(file_.get(), text.data(), text.size(), read_bytes_), 0));
  text.resize(text.rfind('\n') + 1);
  read_bytes_ += std::ssize(text);
  std::istringstream lines(text);
  for (std::string key, line; lines >> key && std::getline(lines, line);) lines_[key] = line;
  const auto found = lines_.find(KeyOf(signature));
  const Json all = found != lines_.end() ? Json::parse(found->second, nullptr, false) : Json();
  if (!all.is_object()) return std::nullopt;
  Results results{.are_on_gpu = all["gpu"], .is_large = all["large"], .are_known = true};
  for (const Json& value : all["returns"]) results.returns.push_back(Decode(value));
  for (const Json& value : all["written"]) results.written.push_back(Decode(value).toTensor());
  return results;
}

void SharedResults::Add(const std::string& signature, const Results& results) const {
  if (!results.are_known) return;
  try {
    Json all = {{"gpu", results.are_on_gpu}, {"large", results.is_large}};
    for (const c10::IValue& value : results.returns) all["returns"].push_back(Encode(value));
    for (const at::Tensor& tensor : results.written) all["written"].push_back(Encode(tensor));
    for (const char* key : {"returns", "written"}) all.emplace(key, Json::array());
    WriteAll(file_.get(), fmt::format("{} {}\n", KeyOf(signature), all.dump()));
  } catch (const std::invalid_argument&) {
    return;
  }
}

}  // namespace et::dry_run
