#pragma once

#include <span>
#include <string>
#include <vector>

#include "et/conformance/certificate.h"

// Charts as inline SVG. Their CSS classes are defined in html_report.cc.
namespace et {

// Similar ranks that share one row or column of the report. Charts draw only the first rank.
struct RankGroup {
  std::vector<const RankCertificate*> ranks;
  std::string name;  // For example, "ranks 0-7".
};

std::string TimelineChart(std::span<const RankGroup> groups);
std::string MemoryChart(std::span<const RankGroup> groups);
std::string TrafficChart(const Traffic& traffic, int world_size);

}  // namespace et
