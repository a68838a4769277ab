#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "et/base/result.h"
#include "et/gate/baseline.h"

// docs/formats.md describes the file. Every later release must read what this one writes.
namespace et {

std::string BaselineJson(const Baseline& baseline);

// These fail with a usage error that names the faulty key.
Result<Baseline> ParseBaseline(std::string_view json);
Result<Baseline> ReadBaseline(const std::filesystem::path& file);

}  // namespace et
