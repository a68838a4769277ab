#pragma once

#include <map>
#include <string>

#include "et/conformance/certificate.h"
#include "et/plan/plan.h"
#include "et/rules/job_analysis.h"

// docs/formats.md describes these.
namespace et {

std::string CertificateJson(const Certificate& certificate);
// The certificates of --recursive, under "jobs".
std::string CertificatesJson(const std::vector<Certificate>& certificates);
std::string DifferenceJson(const Difference& difference,
                           const std::vector<std::string>& notices = {},
                           const Assumptions& assumptions = {});
std::string CommsJson(const Job& job);
std::string JobInfoJson(const Job& job, const std::optional<Overview>& overview = {});
std::string EstimateJson(const Overview& overview);

// The operators of a plan that are work. It is text, so that the plan and its trace can go.
std::string OperatorsJson(const Plan& plan);
// CommsJson, with those `operators`, by file, for each rank that was recorded.
std::string PlansJson(const Job& job, const std::map<std::string, std::string>& operators);

}  // namespace et
