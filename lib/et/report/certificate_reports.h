#pragma once

#include <span>
#include <string>

#include "et/conformance/certificate.h"

// Reports on one or more jobs in the formats that CI systems display.
namespace et {

// Returns a test suite for each job, with a test case for each check and one for the verdict.
std::string JUnitXml(std::span<const Certificate> certificates);
std::string MarkdownSummary(std::span<const Certificate> certificates);
// Returns GitHub Actions workflow commands, such as ::error, one per line.
std::string GitHubAnnotations(std::span<const Certificate> certificates);

// Returns one self-contained page, with a section for each job. It has no scripts.
std::string HtmlReport(std::span<const Certificate> certificates);

}  // namespace et
