#pragma once

#include <map>
#include <string>

#include "et/conformance/certificate.h"
#include "et/rules/job_analysis.h"

// The reports in JSON. docs/formats.md describes them.
namespace et {

std::string CertificateJson(const Certificate& certificate);
// Returns the certificates of a --recursive run, as an array under the key "jobs".
std::string CertificatesJson(const std::vector<Certificate>& certificates);
std::string DifferenceJson(const Difference& difference, const std::vector<std::string>& notices,
                           const Assumptions& assumptions);
std::string CommsJson(const Job& job);
std::string JobInfoJson(const Job& job, const std::optional<Overview>& overview = {});
std::string EstimatesJson(std::span<const NamedOverview> jobs);
std::string EstimateJson(const Overview& overview);
std::string MeasurementsJson(std::span<const RankResult> ranks, const Findings& findings);

// Returns one rank's compute operators. Keeping this text lets the caller free the plan and trace.
std::string OperatorsJson(const Plan& plan);
// Lists each recorded rank's operators and collectives. `operators` has each file's OperatorsJson.
std::string PlansJson(const Job& job, const std::map<std::string, std::string>& operators);

}  // namespace et
