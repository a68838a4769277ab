#pragma once

#include <span>
#include <string>

#include "et/conformance/certificate.h"

namespace et {

// One page, with a part for each job. It has no script and loads nothing.
std::string HtmlReport(std::span<const Certificate> certificates);

}  // namespace et
