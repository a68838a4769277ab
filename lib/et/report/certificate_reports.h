#pragma once

#include <span>
#include <string>

#include "et/conformance/certificate.h"

// Reports on one or more jobs in the formats that CI systems display.
namespace et {

// A suite for each job, with a case for each check and one for the verdict.
std::string JUnitXml(std::span<const Certificate> certificates);
std::string MarkdownSummary(std::span<const Certificate> certificates);
// GitHub's workflow commands, one a line.
std::string GitHubAnnotations(std::span<const Certificate> certificates);

// One page, with a part for each job. It has no script and loads nothing.
std::string HtmlReport(std::span<const Certificate> certificates);

}  // namespace et
