#include "gtest_flags.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "et/base/files.h"
#include "et/base/text.h"
#include "et/paths/content.h"

namespace et {
namespace {

namespace fs = std::filesystem;

// Redirects GoogleTest's report to an in-memory file. `flag` is FORMAT, FORMAT:FILE or
// FORMAT:FOLDER/. The final file gets the name that GoogleTest would have given it.
GoogleTestReport DivertReport(const std::string& flag) {
  const std::string format = flag.substr(0, flag.find(':'));
  if (!IsOneOf(format, {"xml", "json"})) return {};
  GoogleTestReport report{
      .file = Contains(flag, ":") ? flag.substr(format.size() + 1) : "test_detail." + format,
      .draft = fmt::format("/proc/self/fd/{}", memfd_create("report", MFD_CLOEXEC))};
  if (!report.file.has_filename()) {
    const fs::path folder = report.file;
    report.file /= "et_conformance." + format;
    std::error_code ignored;
    for (int number = 1; fs::exists(report.file, ignored); ++number) {
      report.file = folder / fmt::format("et_conformance_{}.{}", number, format);
    }
  }
  GTEST_FLAG_SET(output, format + ":" + report.draft.string());
  return report;
}

}  // namespace

Status GoogleTestReport::CheckPath() const {
  if (file.empty()) return Ok();
  std::error_code ignored;  // If this fails, CheckOutputPath reports the problem.
  fs::create_directories(fs::absolute(file).parent_path(), ignored);
  return CheckOutputPath(fs::absolute(file));
}

Status GoogleTestReport::Write() const {
  if (file.empty()) return Ok();
  const Result<std::string> text = ReadFile(draft);
  if (!text.ok()) return MachineError(text.error().message);
  return text->empty() ? Ok() : WriteAtomically(file, *text);
}

GoogleTestReport TakeGoogleTestFlags(std::vector<char*>& arguments) {
  constexpr std::string_view kOutput = "--gtest_output=";
  const auto theirs = std::ranges::stable_partition(
      arguments, [](std::string_view flag) { return !flag.starts_with("--gtest_"); });
  std::vector<char*> flags = {arguments.front()};
  for (char* const flag : theirs) {
    if (std::string_view(flag).starts_with(kOutput)) {
      GTEST_FLAG_SET(output, flag + kOutput.size());
    } else {
      flags.push_back(flag);
    }
  }
  arguments.erase(theirs.begin(), theirs.end());
  GoogleTestReport report = DivertReport(GTEST_FLAG_GET(output));
  auto count = static_cast<int>(flags.size());
  flags.push_back(nullptr);
  testing::InitGoogleTest(&count, flags.data());
  // Hand back the flags that GoogleTest does not know, so that the parser rejects them.
  arguments.insert(arguments.end(), flags.begin() + 1, flags.begin() + count);
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  return report;
}

}  // namespace et
