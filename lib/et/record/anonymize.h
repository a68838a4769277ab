#ifndef ET_RECORD_ANONYMIZE_H_
#define ET_RECORD_ANONYMIZE_H_

#include <filesystem>

#include "et/base/result.h"

namespace et {

// Copies a trace with numbers in the place of the names that the job's authors chose. Operators
// keep theirs, since a replay looks them up, and so do the labels that PyTorch writes.
Status AnonymizeTrace(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace et

#endif  // ET_RECORD_ANONYMIZE_H_
