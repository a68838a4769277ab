#include "version.h"

#include <cerrno>
#include <iostream>
#include <sstream>

#include "build_facts.h"

namespace et {

void PrintBuildNotes() {
  std::istringstream notes(kBuildNotes);
  for (std::string line; std::getline(notes, line);) {
    std::cerr << program_invocation_short_name << ": " << line << '\n';
  }
}

std::string VersionText(const std::string& program) {
  std::string text = program + " " ET_VERSION "\n" + kBuildNotes;
  text.pop_back();
  return text;
}

}  // namespace et
