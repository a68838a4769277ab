#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "et/base/descriptor.h"
#include "et/base/result.h"

namespace et {

// An abstract Unix socket that is named after the output folder. The job's processes send it their
// reasons for having no recording. As a name can be bound once, it also keeps a second et_record on
// this host out of the folder. Unlike a file, it outlives no kill and needs no disk.
class RecorderSocket {
 public:
  // Several may share a folder if their `suffix` differs.
  static Result<RecorderSocket> Bind(const std::filesystem::path& folder, std::string_view suffix);

  static bool IsBound(const std::filesystem::path& folder);  // With no suffix.

  const std::string& name() const { return name_; }  // Without the NUL that it starts with.

  // Call it now and then, since the kernel keeps only a few messages.
  void Receive();
  // Each message starts with a digit. This is the first of those with the highest.
  std::string BestReason() const { return best_.empty() ? "" : best_.substr(1); }

 private:
  Descriptor socket_;
  std::string name_;
  std::string best_;
};

}  // namespace et
