#pragma once

#include <string>

namespace et {

// Prints to standard error what this build lacks, and whether its PyTorch is untested.
void PrintBuildNotes();

// The program's name and version, and a line for each part that this build lacks.
std::string VersionText(const std::string& program);

}  // namespace et
