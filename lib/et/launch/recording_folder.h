#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "et/base/result.h"

// Who may write which files in the recorder's output folder. Only files whose contents show them
// to be the recorder's are ever moved or removed. An earlier recording is set aside in a hidden
// folder until the new one has a whole step.
namespace et {

// A process that is about to record, as the header of its notes describes it.
struct RecordingProcess {
  std::string run;  // The same for all that one et_record starts. Empty for et_replay.record().
  int rank = 0;
  int world_size = 1;
  int depth = 0;    // How many of its ancestors imported PyTorch.
  int restart = 0;  // As torchrun counts them.
};

// Frees the rank's file names, and returns the path of its trace. After a restart that is in a
// subfolder, so that the failed attempt stays. Fails if the names are the user's, or belong to a
// process with a better right to them.
Result<std::filesystem::path> ClaimRank(const std::filesystem::path& folder,
                                        const RecordingProcess& process);

// One of these ends a claim. The first removes what was set aside for it. The second removes the
// rank's new files; with `restores`, what was set aside comes back.
void KeepRank(const std::filesystem::path& trace);
void DiscardRank(const std::filesystem::path& trace, bool restores);

// Fails if a process is recording there. Otherwise it ends what a killed run left unsettled.
Status PrepareFolder(const std::filesystem::path& folder);

struct FolderContents {
  int ranks = 0;  // Of the new recording.
  int later_attempts = 0;
  bool lacks_step = false;  // Each of its ranks ended before a step was whole.
  bool has_earlier_recording = false;
};

struct EndedRun {
  std::string run;
  std::int64_t began_ms = 0;      // Since 1970.
  bool is_part_of_job = false;    // Other et_records write there too, and their clocks may differ.
  bool needs_whole_step = false;  // Without one, an earlier recording stays.
};

// Leaves one recording: the new one if there is any.
FolderContents SettleFolder(const std::filesystem::path& folder, const EndedRun& ended);

// Those with no notes, as a rank writes into which the recorder does not load.
int CountPlainTraces(const std::filesystem::path& folder);

// Moves the ranks that a dry run wrote in `draft` to `folder`, to be settled there.
Status MoveRanks(const std::filesystem::path& draft, const std::filesystem::path& folder);

}  // namespace et
