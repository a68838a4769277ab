#pragma once

#include <span>
#include <string>

#include "et/conformance/certificate.h"

// What a CI system shows of one or more jobs.
namespace et {

// A suite for each job, with a case for each check and one for the verdict.
std::string JUnitXml(std::span<const Certificate> certificates);
std::string MarkdownSummary(std::span<const Certificate> certificates);
// GitHub's workflow commands, one a line.
std::string GitHubAnnotations(std::span<const Certificate> certificates);

}  // namespace et
