#pragma once

#include <span>
#include <string>
#include <vector>

#include "et/conformance/certificate.h"

// Inline SVG, styled by the page's own sheet.
namespace et {

// Ranks that the page shows as one. Charts draw the first.
struct RankGroup {
  std::vector<const RankCertificate*> ranks;
  std::string name;  // "ranks 0-7".
};

std::string TimelineChart(std::span<const RankGroup> groups);
std::string MemoryChart(std::span<const RankGroup> groups);
std::string TrafficChart(const Traffic& traffic, int world_size);

}  // namespace et
