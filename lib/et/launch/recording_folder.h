#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "et/base/result.h"

// Decides which process may write which files in the recorder's output folder. A file is moved or
// removed only if its contents show that the recorder wrote it. An earlier recording is kept in a
// hidden backup folder until the new one has a complete step.
namespace et {

// A process that is about to record, as the header of its notes describes it.
struct RecordingProcess {
  std::string run;  // An id shared by all processes of one et_record. Empty for et_replay.record().
  int rank = 0;
  int world_size = 1;
  int depth = 0;    // How many ancestor processes imported PyTorch.
  int restart = 0;  // torchrun's restart count.
};

// Moves or deletes the rank's old files, and returns the path for its new trace. After a restart
// the path is in a subfolder, so that the failed attempt is kept. Fails if the user's own files
// have the rank's file names, or if a running job or this job's main process has claimed them.
Result<std::filesystem::path> ClaimRank(const std::filesystem::path& folder,
                                        const RecordingProcess& process);

// Call one of these after ClaimRank. KeepRank deletes the backup of the rank's old files.
// DiscardRank deletes the rank's new files and, if `restores` is set, puts the old ones back.
void KeepRank(const std::filesystem::path& trace);
void DiscardRank(const std::filesystem::path& trace, bool restores);

// Fails if a process is recording in `folder`. Otherwise restores or deletes the backups that a
// killed run left.
Status PrepareFolder(const std::filesystem::path& folder);

struct FolderContents {
  int ranks = 0;  // The number of ranks in the new recording.
  int later_attempts = 0;
  bool lacks_step = false;  // Every new rank ended before it completed a step.
  bool has_earlier_recording = false;
  bool has_notes_before_step = false;  // In BeforeStepFolder.
  std::string fault;  // Why a recording of inference could not be moved into the folder.
};

struct EndedRun {
  std::string run;
  std::int64_t began_ms = 0;  // Unix time.
  // Other et_record processes, whose clocks may differ, write to the same folder.
  bool is_part_of_job = false;
  bool needs_whole_step = false;  // An earlier recording is kept unless the new one has a step.
};

// Leaves either the new recording or the earlier one in `folder`, and deletes the other. If no
// process of the run trained, the new recording is that of its inference.
FolderContents SettleFolder(const std::filesystem::path& folder, const EndedRun& ended);

// Counts rank-N.json traces with no notes. A rank writes one if it cannot load the recorder.
int CountPlainTraces(const std::filesystem::path& folder);

// Moves the files that a dry run wrote in `draft` to `folder`. Call SettleFolder afterwards.
Status MoveRanks(const std::filesystem::path& draft, const std::filesystem::path& folder);

}  // namespace et
