#ifndef ET_REPORT_JSON_REPORT_H_
#define ET_REPORT_JSON_REPORT_H_

#include <string>

#include "et/conformance/certificate.h"
#include "et/rules/job_analysis.h"

// docs/formats.md describes these.
namespace et {

std::string CertificateJson(const Certificate& certificate);
// The certificates of --recursive, under "jobs".
std::string CertificatesJson(const std::vector<Certificate>& certificates);
std::string DifferenceJson(const Difference& difference,
                           const std::vector<std::string>& notices = {});
std::string CommsJson(const JobAnalysis& job);
std::string JobInfoJson(const JobAnalysis& job);

}  // namespace et

#endif  // ET_REPORT_JSON_REPORT_H_
