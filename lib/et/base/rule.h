#ifndef ET_BASE_RULE_H_
#define ET_BASE_RULE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace et {

// In rising order of weight.
enum class Severity : std::uint8_t {
  kWarning,     // Worth knowing; the trace can still be certified.
  kIncomplete,  // Nothing is known to be wrong, but something could not be checked.
  kError,
};

std::string_view ToString(Severity severity);

// Everything a finding can be about. Users see the ids in the catalogue, which are never reused.
enum class Rule : std::uint8_t {
  kMissingRank,
  kDoubledRank,
  kRankOutsideJob,
  kPartOfLargerJob,
  kUnreadJob,
  kCopiedRank,
  kDifferentRuns,
  kClocksApart,
  kRanksLeftOut,

  kEmptyFile,
  kCutOff,
  kInvalidJson,
  kMissingKey,
  kUnknownSchema,
  kNewerSchema,
  kUnescapedLabel,
  kMissingResource,
  kLimitPassed,
  kUnreadableFile,
  kNoOperator,
  kSalvaged,
  kNotesCutOff,
  kNotesOfAnotherRun,
  kNoWholeStep,
  kIdleOptimizer,

  kClashingIds,
  kParentCycle,
  kMissingRoot,
  kMissingParent,
  kWorkerIds,
  kUnsetParent,

  kChakraRecord,
  kChakraDangling,
  kChakraCycle,
  kChakraAttribute,
  kChakraAttributeType,
  kChakraUnmodelled,
  kChakraGroup,
  kChakraLimitsSimulator,
  kChakraRace,

  kArgumentCount,
  kArgumentType,
  kRaggedArrays,
  kUnreadableOpSchema,

  kElementCount,
  kNegativeSize,
  kItemSize,
  kUnknownDType,
  kTensorTooLarge,
  kContradictsProducer,

  kHiddenWork,
  kSuspectedWork,
  kUnaccountedTime,
  kRecordedWithoutData,

  kUnreadableCollective,
  kUndeclaredGroup,
  kPeerOutsideGroup,
  kRootOutsideGroup,
  kSplits,
  kBufferSizes,
  kRecordDisagrees,
  kUnreadableGroupTable,
  kGroupMembership,
  kUsedInFlight,

  kGroupTablesDisagree,
  kKindDiffers,
  kDTypeDiffers,
  kSizeDiffers,
  kRootDiffers,
  kMissingCollective,
  kOrderDiffers,
  kAllToAllPair,
  kUnmatchedTransfer,
  kDeadlock,
  kNoGroupFits,
  kAmbiguousGroup,
  kOneMemberFit,
  kReductionDiffers,
  kUnlistedGroups,
  kNeverEnded,
  kComputeDiffers,
  kModuleOrderDiffers,

  kOutputDiffers,
  kDataDependentShape,
  kOperatorFailed,
  kStoodIn,
  kSkipped,
  kCrash,
  kStall,
  kWrongCollectiveResult,
  kTooLittleMemory,
  kStridesDiffer,
  kDetachedBuffer,
  kModesDisagree,
  kRecyclingChangesResults,
  kRecordingDiffers,
  kWorkersMixedIn,
  kCollectiveFailed,
  kLibraryNotLoaded,
  kInnerCallsMissing,
  kKernelNotReplayed,
  kUpsetByValues,
  kDeviceComputesNothing,
  kTooFewGpus,
  kModuleNotImported,
  kTimeMissing,
  kTimeNotTheJobs,
  kReplayerFailed,
  kReplayerOperators,
  kReplayerCalls,
  kReplayerBuffers,
  kReplayerUnjudged,

  kFilteredRun,
  kStaleExpectation,
  kVanishedJob,
};

struct RuleInfo {
  Rule rule;
  std::string_view id;
  Severity severity;
  std::string_view requirement;  // What holds when the rule is met.
  std::string_view remedy;       // What to try when it is not.
  // The latest RulesVersion in which it was added or began to report more, and the latest in which
  // it dropped or reworded a finding. An upgrade must not fail a gate through either.
  int widened_in = 1;
  int narrowed_in = 1;
  bool is_hint = false;  // A warning that healthy jobs get too, and that --strict leaves alone.
};

// The highest of those in the catalogue. Baselines and expected-failure lists state theirs.
int RulesVersion();

// Every rule, in the order of the enum.
std::span<const RuleInfo> RuleCatalogue();

const RuleInfo& Describe(Rule rule);
std::optional<Rule> FindRule(std::string_view id);

}  // namespace et

#endif  // ET_BASE_RULE_H_
