#include "et/base/rule.h"

#include <algorithm>
#include <array>

namespace et {
namespace {

using enum Severity;

constexpr auto kCatalogue = std::to_array<RuleInfo>({
    {Rule::kMissingRank, "PATH-001", kError, "A folder holds a trace for every rank of its job.",
     "Copy the missing ranks' files into the folder, or name one file to check it alone.",
     /*widened_in=*/1, /*narrowed_in=*/2},
    {Rule::kDoubledRank, "PATH-002", kError, "Each rank has one trace.",
     "Keep one file for each rank, or put each job in a folder of its own.",
     /*widened_in=*/1, /*narrowed_in=*/2},
    {Rule::kRankOutsideJob, "PATH-003", kError,
     "Every trace in a folder belongs to a rank of the job that the traces describe.",
     "Name each file after its rank, from rank-0.json on, and move other jobs' traces out of the "
     "folder.",
     /*widened_in=*/1, /*narrowed_in=*/2},
    {Rule::kPartOfLargerJob, "PATH-004", kIncomplete,
     "A file that is checked alone holds its whole job.",
     "Pass the folder that holds every rank's trace."},
    {Rule::kUnreadJob, "PATH-005", kIncomplete,
     "With --recursive, all that may be a job can be checked as one.",
     "Do as the message says, or move what is no job out of the tree."},
    {Rule::kCopiedRank, "PATH-006", kError, "No rank's file is a copy of another's.",
     "Copy that rank's own trace. To replay one trace on every rank, use comm_replay "
     "--use-one-trace.",
     /*widened_in=*/2},
    {Rule::kDifferentRuns, "PATH-007", kError,
     "Ranks that ran on one host were recorded at the same time.",
     "An earlier run has left a file behind. Record into an empty folder.",
     /*widened_in=*/2},
    {Rule::kClocksApart, "PATH-008", kWarning,
     "By their own clocks, ranks on different hosts were recorded at the same time.",
     "Check that all files come from one run. Nothing to do if a host's clock is wrong.",
     /*widened_in=*/2, /*narrowed_in=*/1, /*is_hint=*/true},
    {Rule::kRanksLeftOut, "PATH-009", kIncomplete, "No rank is only taken to do as another does.",
     "Record every rank to check them against each other, or accept the gap with "
     "--expect-failures.",
     /*widened_in=*/2},
    {Rule::kEmptyFile, "FILE-001", kError, "The file is not empty.",
     "Record again, and call unregister_callback() before the process exits."},
    {Rule::kCutOff, "FILE-002", kError, "The file runs to the end of its JSON.",
     "The job died, or the copy is partial. Record or copy again; et_replay --salvage uses "
     "the whole nodes."},
    {Rule::kInvalidJson, "FILE-003", kError, "The file is JSON.",
     "Copy the file again. If it was written so, record with one file for each rank: ranks that "
     "share a path overwrite each other. et_replay --salvage goes on past the fault."},
    {Rule::kMissingKey, "FILE-004", kError,
     "The file and its nodes have the keys of their schema, with values of the right type.",
     "Use the file as PyTorch wrote it, or mend the tool that rewrote it."},
    {Rule::kUnknownSchema, "FILE-005", kError,
     "The schema is a 1.x version of the execution trace format.",
     "Record with a PyTorch that writes schema 1.x."},
    {Rule::kNewerSchema, "FILE-006", kWarning,
     "The schema is one that this version knows (1.0.1 to 1.1.1).",
     "The file was read as 1.1.1. Upgrade et_replay if the results look wrong."},
    {Rule::kUnescapedLabel, "FILE-007", kWarning, "Labels hold no raw quote, backslash or newline.",
     "PyTorch does not escape record_function names. Rename the label if other tools must "
     "read the file."},
    {Rule::kMissingResource, "FILE-008", kWarning,
     "Kernel sources that the trace names lie in its resources folder.",
     "Copy or unpack the _resources folder beside the trace."},
    {Rule::kLimitPassed, "FILE-009", kIncomplete,
     "The job is within the limits on size, nesting, nodes and ranks.",
     "If you trust the trace, raise the limit with the flag that the message names."},
    {Rule::kUnreadableFile, "FILE-010", kError, "The file can be read and its gzip data is sound.",
     "Check the file's permissions, or copy it again."},
    {Rule::kNoOperator, "FILE-011", kIncomplete,
     "The trace holds at least one operator or collective.",
     "Call start() on the observer before the step and stop() after it."},
    {Rule::kSalvaged, "FILE-012", kWarning, "--salvage has nothing to leave out.",
     "The replay lacks what was lost. Record or copy again to have it all.",
     /*widened_in=*/2, /*narrowed_in=*/1, /*is_hint=*/true},
    {Rule::kNotesCutOff, "FILE-013", kWarning, "The recorder's notes can be read to their end.",
     "They were used as far as they go, and the rest is inferred. Copy or record them again.",
     /*widened_in=*/2},
    {Rule::kNotesOfAnotherRun, "FILE-014", kWarning,
     "The notes beside a trace were written with it.",
     "They were ignored. Copy a trace and its notes together, or remove the notes.",
     /*widened_in=*/2},
    {Rule::kNoWholeStep, "FILE-015", kIncomplete, "The recorder saw a step to its end.",
     "Let the job run for longer, or lower et_record's --skip. To certify a job, record it without "
     "--hang-mode.",
     /*widened_in=*/2},
    {Rule::kIdleOptimizer, "FILE-016", kWarning,
     "Each of the job's optimizers takes part in every step.",
     "If it steps only now and then, as a GAN's generator does, its work is missing. End each "
     "whole "
     "round with et_replay.step(), and record again.",
     /*widened_in=*/2},
    {Rule::kClashingIds, "GRAPH-001", kError, "No two nodes share an id.",
     "Use the file as PyTorch wrote it; traces cannot be joined by concatenation."},
    {Rule::kParentCycle, "GRAPH-002", kError, "No node is its own ancestor, the root apart.",
     "Use the file as PyTorch wrote it, or mend the tool that rewrote it."},
    {Rule::kMissingRoot, "GRAPH-003", kError,
     "The trace has its process node, which PyTorch writes last.",
     "Record again, and call unregister_callback() before the process exits."},
    {Rule::kMissingParent, "GRAPH-004", kWarning, "Every node's parent is in the file.",
     "Nothing to do: exceptions (activation checkpointing), stop() inside a range and Gloo's "
     "threads cause this, and the orphans are replayed."},
    {Rule::kWorkerIds, "GRAPH-005", kWarning, "No forked process wrote into the file.",
     "Record with num_workers=0, or start the DataLoader's workers before the observer is "
     "registered."},
    {Rule::kUnsetParent, "GRAPH-006", kError,
     "No node has parent 0, which marks a node that the observer failed to record.",
     "PyTorch cannot record sparse CSR or strided nested tensors. Record without them."},
    {Rule::kChakraRecord, "CHAKRA-001", kError,
     "A Chakra file is a GlobalMetadata record and then nodes.",
     "Copy the file again, or mend the tool that wrote it.", /*widened_in=*/2},
    {Rule::kChakraDangling, "CHAKRA-002", kError, "Every dependency is a node of the file.",
     "Remove the dependency where its node was removed, or write the file with et_trace export.",
     /*widened_in=*/2},
    {Rule::kChakraCycle, "CHAKRA-003", kError, "No node depends on itself.",
     "Mend the tool that wrote the file, or write it with et_trace export.", /*widened_in=*/2},
    {Rule::kChakraAttribute, "CHAKRA-004", kError,
     "A node has the attributes that ASTRA-sim needs, with values that it takes.",
     "Add or correct the attribute, or write the file with et_trace export.", /*widened_in=*/2},
    {Rule::kChakraAttributeType, "CHAKRA-005", kError,
     "An attribute has the type that all of the simulator's readers take.",
     "Store it with the type that the message names.", /*widened_in=*/2},
    {Rule::kChakraUnmodelled, "CHAKRA-006", kError,
     "ASTRA-sim models every kind of node and collective in the file.",
     "Replace it with an all-reduce or with sends and receives, as et_trace export does.",
     /*widened_in=*/2},
    {Rule::kChakraGroup, "CHAKRA-007", kIncomplete, "The members of every group are known.",
     "Put the simulator's group file beside the traces, as PREFIX.groups.json.", /*widened_in=*/2},
    {Rule::kChakraLimitsSimulator, "CHAKRA-008", kWarning,
     "The file means the same to every mode and build of ASTRA-sim.",
     "Nothing to do if yours is not the one that the message names.", /*widened_in=*/2},
    {Rule::kChakraRace, "CHAKRA-009", kWarning,
     "Whether the simulator deadlocks does not depend on how long calls take.",
     "Chain each rank's collectives and sends in an order that all ranks share.", /*widened_in=*/2},
    {Rule::kArgumentCount, "OP-001", kError,
     "An operator has as many inputs and outputs as its schema.",
     "PyTorch cannot record sparse CSR or strided nested tensors. Record without them."},
    {Rule::kArgumentType, "OP-002", kError,
     "Each argument has a type that the operator's schema takes.",
     "Use the file as PyTorch wrote it, or mend the tool that rewrote it."},
    {Rule::kRaggedArrays, "OP-003", kError,
     "A node's values, shapes, types and strides describe the same arguments.",
     "Use the file as PyTorch wrote it, or mend the tool that rewrote it."},
    {Rule::kUnreadableOpSchema, "OP-004", kError,
     "An operator's op_schema is a function signature.",
     "Use the file as PyTorch wrote it, or mend the tool that rewrote it."},
    {Rule::kElementCount, "TENSOR-001", kError,
     "A tensor's element count is the product of its shape.",
     "When editing a trace, change a tensor's shape and element count together."},
    {Rule::kNegativeSize, "TENSOR-002", kError,
     "No size, stride, offset or element count is negative.",
     "Use the file as PyTorch wrote it, or mend the tool that rewrote it."},
    {Rule::kItemSize, "TENSOR-003", kError, "A tensor's item size is that of its dtype.",
     "When editing a trace, change a tensor's type and item size together."},
    {Rule::kUnknownDType, "TENSOR-004", kError, "Every tensor has a dtype that PyTorch writes.",
     "Upgrade et_replay if the dtype is new in PyTorch."},
    {Rule::kTensorTooLarge, "TENSOR-005", kError,
     "No tensor spans more than --max-tensor-size, by default 256 TiB.",
     "No machine holds such a tensor, so the file is damaged. Record again."},
    {Rule::kContradictsProducer, "TENSOR-006", kWarning,
     "An operator takes a tensor with the dtype and extent that its producer gave it.",
     "When editing a trace, change a tensor wherever it occurs. In an unedited one, another tensor "
     "has taken both of its ids.",
     /*widened_in=*/2, /*narrowed_in=*/1, /*is_hint=*/true},

    {Rule::kHiddenWork, "WORK-001", kWarning, "The trace describes all of the job's work.",
     "A replay leaves this work out and is incomplete, unless --load-library supplies the "
     "operator.",
     /*widened_in=*/2, /*narrowed_in=*/1, /*is_hint=*/true},
    {Rule::kSuspectedWork, "WORK-002", kWarning, "Nothing hints at a kernel that left no node.",
     "Nothing to do if the job does this on purpose. If a kernel ran here, register it as an "
     "operator.",
     /*widened_in=*/2, /*narrowed_in=*/1, /*is_hint=*/true},
    {Rule::kUnaccountedTime, "WORK-003", kWarning,
     "Operators account for the kernels and the time in the job's Kineto trace and notes.",
     "Nothing to do if the job was waiting. If a kernel ran here, register it as an operator.",
     /*widened_in=*/2, /*narrowed_in=*/1, /*is_hint=*/true},
    {Rule::kRecordedWithoutData, "WORK-004", kIncomplete,
     "The job computed on real tensors, not on meta or fake ones.",
     "Such a trace does not show what would run. Record with real tensors; smaller ones will do "
     "for the checks across ranks.",
     /*widened_in=*/2},
    {Rule::kUnreadableCollective, "COMM-001", kError,
     "A collective's record has a known name and layout.",
     "Upgrade et_replay if the collective is new in PyTorch."},
    {Rule::kUndeclaredGroup, "COMM-002", kError,
     "The members of a named group can be found in some rank's trace.",
     "Create every group before the observer starts, or name the members with --groups."},
    {Rule::kPeerOutsideGroup, "COMM-003", kError,
     "The peer of a send or receive is a rank of its group.",
     "Peers are numbered within the group. Check the node against the group table."},
    {Rule::kRootOutsideGroup, "COMM-004", kError,
     "The root of a rooted collective is a rank of its group.",
     "Roots are numbered within the group. Check the node against the group table."},
    {Rule::kSplits, "COMM-005", kError,
     "An all-to-all has one split for each member, and the splits add up to its tensors.",
     "When editing a trace, change the splits and the tensors together."},
    {Rule::kBufferSizes, "COMM-006", kError,
     "A collective's inputs and outputs fit each other, in size and dtype, and the size of its "
     "group.",
     "When editing a trace, change a collective's inputs and outputs together."},
    {Rule::kRecordDisagrees, "COMM-007", kError,
     "A record's named attributes, its arguments and its c10d operator say the same.",
     "When editing a trace, change every copy of the value."},
    {Rule::kUnreadableGroupTable, "COMM-008", kWarning, "The process group table is whole.",
     "Nothing to do unless groups come out ambiguous: they were rebuilt from the records and "
     "the other ranks."},
    {Rule::kGroupMembership, "COMM-009", kError,
     "A rank is a member of each group it uses, at the place and size that it records.",
     "Check that each file's name carries the rank that wrote it."},
    {Rule::kUsedInFlight, "COMM-010", kError,
     "No operator uses a buffer while its collective is in flight.",
     "Call wait() on the collective's work first. As it is, the job's results depend on timing.",
     /*widened_in=*/2},
    {Rule::kGroupTablesDisagree, "MATCH-001", kError,
     "Members of a group declare the same members.",
     "Check that all files come from one run and are named after their ranks."},
    {Rule::kKindDiffers, "MATCH-002", kError,
     "Members of a group issue the same kind of collective at the same turn.",
     "Look for code that the ranks run differently: a branch on the rank or on data. If there is "
     "none, check that all files record the same steps of one run."},
    {Rule::kDTypeDiffers, "MATCH-003", kError,
     "Members of a group use the same dtype in a collective.",
     "Look for code that the ranks run differently: a cast or an autocast setting. If there is "
     "none, check that all files record the same steps of one run."},
    {Rule::kSizeDiffers, "MATCH-004", kError, "Members of a group agree on a collective's sizes.",
     "Look for code that the ranks run differently: a batch, a sequence length or a shard of "
     "another size. If there is none, check that all files record the same steps of one run."},
    {Rule::kRootDiffers, "MATCH-005", kError, "Members of a group name the same root.",
     "Check that every member passes the same src or dst, as a global rank. If so, check that the "
     "files are named after their ranks."},
    {Rule::kMissingCollective, "MATCH-006", kError,
     "Every member of a group issues each of its collectives.",
     "Look for code that the ranks run differently: a branch that skips the call, an unused "
     "parameter, or data that ran out. If there is none, check that all files record the same "
     "steps of one run."},
    {Rule::kOrderDiffers, "MATCH-007", kError,
     "Members of a group issue its collectives in the same order.",
     "Look for code that the ranks run differently: a loop over a set, or hooks that fire in "
     "another order. If there is none, check that all files record the same steps of one run."},
    {Rule::kAllToAllPair, "MATCH-008", kError,
     "In an all-to-all, each rank expects what the other sends it.",
     "Check how the program works out its split sizes, which the ranks must exchange first. If "
     "they are right, check that the files are named after their ranks."},
    {Rule::kUnmatchedTransfer, "MATCH-009", kError,
     "Each send has a receive of the same size and tag on its peer.",
     "Check the peer, tag and size of the send and the receive in the program. If they are right, "
     "check that all files record the same steps of one run."},
    {Rule::kDeadlock, "MATCH-010", kError, "No ranks wait for each other in a cycle.",
     "Issue collectives in one order on all ranks, and post receives before blocking on sends."},
    {Rule::kNoGroupFits, "MATCH-011", kError,
     "Some choice of groups explains the collectives that name none.",
     "Look for code that the ranks run differently: a call that one skips, resizes or gives "
     "another group. If there is none, check that all files record the same steps of one run.",
     /*widened_in=*/1, /*narrowed_in=*/2},
    {Rule::kAmbiguousGroup, "MATCH-012", kWarning,
     "Only one choice of groups explains the collectives that name none.",
     "The choice made cannot deadlock. To settle it, edit the output of et_trace comms --json and "
     "pass it as --groups.",
     /*widened_in=*/1, /*narrowed_in=*/2},
    {Rule::kOneMemberFit, "MATCH-013", kWarning,
     "The ranks' collectives fit without one-member groups.",
     "A collective may be missing or resized on another rank. Check the node, or name its "
     "group with --groups."},
    {Rule::kReductionDiffers, "MATCH-014", kError, "Members of a group name the same reduction.",
     "Check that all ranks ran the same code path."},
    {Rule::kUnlistedGroups, "MATCH-015", kWarning,
     "The groups in the ranks' tables explain the collectives that name none.",
     "Create every group before the observer starts, or name the members with --groups."},
    {Rule::kNeverEnded, "MATCH-016", kError,
     "No rank is left waiting in a collective that cannot end.",
     "The job hung. Look at what the rank named was doing, and at the group that it gave its last "
     "call.",
     /*widened_in=*/2},
    {Rule::kComputeDiffers, "MATCH-017", kWarning,
     "Ranks that issue the same collectives compute within a factor of four of each other.",
     "Nothing to do if the work is uneven by design. Otherwise check each rank's batch, and that "
     "all files come from one run.",
     /*widened_in=*/2, /*narrowed_in=*/1, /*is_hint=*/true},
    {Rule::kModuleOrderDiffers, "MATCH-018", kError,
     "Ranks that run the same modules' collectives run them in one order.",
     "The sizes agree, so nothing fails, but each module gets another's data. Call the modules in "
     "the same order on all ranks.",
     /*widened_in=*/2},
    {Rule::kOutputDiffers, "REPLAY-001", kError, "Each output has its recorded shape and dtype.",
     "If the trace is unedited, this LibTorch differs from the recording one: replay with that "
     "version.",
     /*widened_in=*/1, /*narrowed_in=*/2},
    {Rule::kDataDependentShape, "REPLAY-002", kIncomplete,
     "Generated data gives each data-dependent shape as recorded.",
     "If floats decide the shape, accept the gap with --expect-failures. If integers do, record "
     "with et_record --save-integers; or with "
     "ENABLE_PYTORCH_EXECUTION_TRACE_SAVE_INTEGRAL_TENSOR_DATA naming the operator, "
     "and call set_extra_resource_collection(True) on the observer after register_callback()."},
    {Rule::kOperatorFailed, "REPLAY-003", kError, "Each operator accepts its recorded arguments.",
     "The operator refuses these shapes and arguments whatever the values. If the trace is "
     "unedited, replay with the LibTorch that recorded it.",
     /*widened_in=*/1, /*narrowed_in=*/2},
    {Rule::kStoodIn, "REPLAY-004", kIncomplete, "All recorded work can run here.",
     "Replay on the kind of device and with the LibTorch that recorded it, or accept the gap with "
     "--expect-failures.",
     /*widened_in=*/1, /*narrowed_in=*/2},
    {Rule::kSkipped, "REPLAY-005", kIncomplete, "No work is left out on request.",
     "Run without --skip and --auto-shrink."},
    {Rule::kCrash, "REPLAY-006", kError, "No rank crashes.",
     "Leave the operator out with --skip to replay the rest, and report the trace.",
     /*widened_in=*/1, /*narrowed_in=*/2},
    {Rule::kStall, "REPLAY-007", kError, "Every rank makes progress within the time-out.",
     "Look at the rank named, or raise --timeout if it is only slow."},
    {Rule::kWrongCollectiveResult, "REPLAY-008", kError,
     "Each collective delivers what its members sent.",
     "The backend or the network is at fault, not the trace. Try another one."},
    {Rule::kTooLittleMemory, "REPLAY-009", kIncomplete, "The replay fits in this machine's memory.",
     "Try --recycle-storages, one rank with --rank N --emulate-peers, or et_conformance "
     "--level probe."},
    {Rule::kStridesDiffer, "REPLAY-010", kWarning,
     "On the recorded kind of device, each output has its recorded strides.",
     "Nothing to do unless timing matters: the output is copied into the recorded layout."},
    {Rule::kDetachedBuffer, "REPLAY-011", kError,
     "In combined mode, collectives carry the tensors that compute wrote.",
     "The replayer is at fault, not the trace. Report it with the trace."},
    {Rule::kModesDisagree, "REPLAY-012", kError,
     "Combined mode runs exactly what compute-only and comm-only run together.",
     "The replayer is at fault, not the trace. Report it with the trace."},
    {Rule::kRecyclingChangesResults, "REPLAY-013", kError,
     "Results are the same with and without storage recycling.",
     "Replay without --recycle-storages, and report it with the trace.",
     /*widened_in=*/1, /*narrowed_in=*/2},
    {Rule::kRecordingDiffers, "REPLAY-014", kError,
     "A recording of the replay holds every operator that ran as recorded.",
     "The replayer is at fault, not the trace. Report it with the trace."},
    {Rule::kWorkersMixedIn, "REPLAY-015", kIncomplete,
     "Every replayed node comes from the rank's own process.",
     "Record with num_workers=0, or start the DataLoader's workers before the observer is "
     "registered."},
    {Rule::kCollectiveFailed, "REPLAY-016", kError, "Each collective completes.",
     "Look at the rank named and at the network, or raise --timeout if a rank is only slow."},
    {Rule::kLibraryNotLoaded, "REPLAY-017", kWarning,
     "Each library named with --load-library loads.",
     "Check the path, and that the library was built for this version of LibTorch."},
    {Rule::kInnerCallsMissing, "REPLAY-018", kIncomplete,
     "On the recorded kind of device, each operator makes the inner calls that it made in the job.",
     "Generated values or another LibTorch make it do less. Replay with the version that recorded "
     "it; if integers steer it, record them as for REPLAY-002; or accept the gap with "
     "--expect-failures.",
     /*widened_in=*/2},
    {Rule::kKernelNotReplayed, "REPLAY-019", kIncomplete,
     "Neither the job's Kineto trace nor its notes show work outside the operators.",
     "Register the kernel as an operator, record again and replay with --load-library; or accept "
     "the gap with --expect-failures.",
     /*widened_in=*/2},
    {Rule::kUpsetByValues, "REPLAY-020", kIncomplete,
     "A library's operators run soundly on generated values.",
     "The values are ours, so the trace is not at fault. Record the operator's integers as for "
     "REPLAY-002, or leave it out with --skip.",
     /*widened_in=*/2},
    {Rule::kDeviceComputesNothing, "REPLAY-021", kIncomplete, "The device computes results.",
     "Stand-in CUDA libraries show the order of calls, and no result or time. Replay on a real "
     "GPU, or with --cpu.",
     /*widened_in=*/2},
    {Rule::kTooFewGpus, "REPLAY-022", kWarning, "Where there are GPUs, each rank has its own.",
     "Use more GPUs, or replay one rank on a GPU with --rank N --emulate-peers. --cpu asks for the "
     "CPU.",
     /*widened_in=*/2, /*narrowed_in=*/1, /*is_hint=*/true},
    {Rule::kModuleNotImported, "REPLAY-023", kIncomplete,
     "Each module named with --import is imported.",
     "Check that the Python in which et_replay is installed can import it, from this folder.",
     /*widened_in=*/2},
    {Rule::kTimeMissing, "REPLAY-024", kIncomplete,
     "On the recorded kind of device, an operator whose work follows its values takes about its "
     "recorded time.",
     "Generated values give it less to do. If integers steer it, record with --save-integers; or "
     "accept the gap with --expect-failures.",
     /*widened_in=*/2},
    {Rule::kTimeNotTheJobs, "REPLAY-025", kWarning,
     "Compiled and fused code runs as it did in the job, so that its time is the job's.",
     "Its work is replayed all the same. For its time, replay with the Python package, a C++ "
     "compiler and the job's libraries, on the recorded kind of device.",
     /*widened_in=*/2, /*narrowed_in=*/1, /*is_hint=*/true},
    {Rule::kReplayerFailed, "REPLAY-026", kError,
     "The command of --replayer succeeds, and leaves a whole trace for each rank.",
     "Run it by hand. It must record its run with PyTorch's observer, as rank-N.json under {out}.",
     /*widened_in=*/2},
    {Rule::kReplayerOperators, "REPLAY-027", kError,
     "That replayer runs the job's operators, with their shapes, and no others.",
     "The replayer is at fault, not the trace. List a known gap with --expect-failures.",
     /*widened_in=*/2},
    {Rule::kReplayerCalls, "REPLAY-028", kError,
     "That replayer issues the job's collectives, with their sizes and in their order.",
     "The replayer is at fault, not the trace. List a known gap with --expect-failures.",
     /*widened_in=*/2},
    {Rule::kReplayerBuffers, "REPLAY-029", kError,
     "That replayer's collectives carry what its operators computed.",
     "The replayer is at fault, not the trace. Its collectives will not wait for compute as the "
     "job's did.",
     /*widened_in=*/2},
    {Rule::kReplayerUnjudged, "REPLAY-030", kIncomplete,
     "All of the job's work would show in that replayer's trace.",
     "Compiled and hidden kernels leave no node. Accept the gap with --expect-failures.",
     /*widened_in=*/2},
    {Rule::kFilteredRun, "KIT-001", kIncomplete, "Every check of the level runs.",
     "Run without --gtest_filter and without sharding."},
    {Rule::kStaleExpectation, "KIT-002", kError, "Each expected failure still occurs.",
     "Remove the entry from the expected-failure list."},
    {Rule::kVanishedJob, "KIT-003", kError, "With --recursive, each baseline still has its job.",
     "Check that the job was recorded. If it is gone for good, delete its baseline."},
});

constexpr bool FollowsTheEnum() {
  for (std::size_t i = 0; i < kCatalogue.size(); ++i) {
    if (static_cast<std::size_t>(kCatalogue[i].rule) != i) return false;
  }
  return kCatalogue.back().rule == Rule::kVanishedJob;
}
static_assert(FollowsTheEnum());

}  // namespace

std::string_view ToString(Severity severity) {
  if (severity == kError) return "error";
  return severity == kWarning ? "warning" : "incomplete";
}

int RulesVersion() {
  int version = 1;
  for (const RuleInfo& rule : kCatalogue) {
    version = std::max({version, rule.widened_in, rule.narrowed_in});
  }
  return version;
}

std::span<const RuleInfo> RuleCatalogue() { return kCatalogue; }

const RuleInfo& Describe(Rule rule) { return kCatalogue.at(static_cast<std::size_t>(rule)); }

std::optional<Rule> FindRule(std::string_view id) {
  const auto* found = std::ranges::find(kCatalogue, id, &RuleInfo::id);
  if (found == kCatalogue.end()) return std::nullopt;
  return found->rule;
}

}  // namespace et
