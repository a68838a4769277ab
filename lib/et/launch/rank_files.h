#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "et/launch/recording_folder.h"

namespace et {

// What lies under one rank's names in a folder: rank-N.json, rank-N.notes and rank-N_resources.
class RankFiles {
 public:
  RankFiles(const std::filesystem::path& folder, int rank);

  // Each rank that has a file of the recorder's there.
  static std::vector<RankFiles> In(const std::filesystem::path& folder);

  int rank() const { return writer_.rank; }
  std::filesystem::path trace() const { return stem_ + ".json"; }
  std::filesystem::path notes() const { return stem_ + ".notes"; }

  bool has_own_files() const { return !own_.empty(); }
  const std::optional<std::filesystem::path>& foreign_file() const { return foreign_; }
  const RecordingProcess& writer() const { return writer_; }
  std::int64_t time_ms() const { return time_ms_; }  // When it began; 0 if it does not say.

  bool IsBeingWritten() const;  // By another process.
  bool EndedBeforeItsStep() const;

  // These touch only the recorder's own files. A move replaces nothing but such files.
  bool MoveTo(const std::filesystem::path& folder) const;
  void Remove() const;

 private:
  void RemoveEmptyResources() const;

  std::string stem_;
  std::vector<std::filesystem::path> own_;  // Notes last, since they vouch for the others.
  std::optional<std::filesystem::path> foreign_;
  RecordingProcess writer_;
  std::int64_t time_ms_ = 0;
  bool is_hang_mode_ = false;
};

}  // namespace et
