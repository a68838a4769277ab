// The catalogue of rules: ET_RULE(name in the code, id, severity, what holds, what to do, example).
// Users see the ids, which are never reused. ET_HINT is a warning that healthy jobs get too, and
// that --strict leaves alone. ET_NOTICE is a hint that can come and go between two recordings of one
// program, so baselines leave it out and its expected failures never go stale.

ET_RULE(kMissingRank, "PATH-001", kError,
     "A folder holds a trace for every rank of its job.",
     "Copy the missing ranks' files into the folder.",
     "A job ran on two hosts, and only the first host's folder was copied.")
ET_RULE(kDoubledRank, "PATH-002", kError,
     "Each rank has one trace.",
     "Move the extra file out of the folder.",
     "The folder has both rank-0.json and rank0_old.json.")
ET_RULE(kRankOutsideJob, "PATH-003", kError,
     "Every trace in a folder belongs to a rank of the job that the traces describe.",
     "Move other jobs' traces out of the folder. Ranks are numbered from rank-0.json.",
     "The folder of a 4-rank job has a rank-7.json from an earlier, larger job.")
ET_RULE(kPartOfLargerJob, "PATH-004", kIncomplete,
     "A file that is checked alone holds its whole job.",
     "Pass the folder that holds every rank's trace.",
     "# The fault\n"
     "et_conformance traces/rank-0.json\n"
     "# The cure\n"
     "et_conformance traces")
ET_RULE(kUnreadJob, "PATH-005", kIncomplete,
     "With --recursive, everything that looks like a job can be read.",
     "Fix what the message names, or move that folder out of the tree.",
     "A folder under --recursive holds Git LFS pointers, because `git lfs pull` was not run.")
ET_RULE(kCopiedRank, "PATH-006", kError,
     "No rank's file is a copy of another's.",
     "Copy that rank's own trace. To replay one trace on every rank, use comm_replay "
     "--use-one-trace.",
     "rank-1.json was made with `cp rank-0.json rank-1.json`.")
ET_RULE(kDifferentRuns, "PATH-007", kError,
     "Ranks that ran on one host were recorded at the same time.",
     "An earlier run has left a file behind. Record into an empty folder.",
     "Rank 3 crashed before it wrote a trace, so yesterday's rank-3.json is still in the "
     "folder.")
ET_NOTICE(kClocksApart, "PATH-008",
     "Ranks on different hosts were recorded at the same time, by those hosts' clocks.",
     "Check that all files come from one run, and that the hosts' clocks are right.",
     "Two hosts' traces are dated an hour apart, because they come from two runs.")
ET_RULE(kRanksLeftOut, "PATH-009", kIncomplete,
     "Every rank was recorded, and none is assumed to behave like another.",
     "Record every rank to check them against each other. To save space, use --trace-ranks in place of --ranks.",
     "# The fault\n"
     "et_record -o traces --dry-run --world-size 64 --ranks 0 -- python train.py\n"
     "# The cure\n"
     "et_record -o traces --dry-run --world-size 64 --trace-ranks 0 -- python train.py")
ET_RULE(kDryRunInDoubt, "PATH-010", kIncomplete,
     "The ranks of a dry run agree, though they could not all run together.",
     "Run those ranks together, in one task with enough memory. If their calls still differ, "
     "the real job would hang.",
     "A dry run was split among Slurm tasks, and a size that one task's rank sends never "
     "reached another task's rank.")
ET_RULE(kEmptyFile, "FILE-001", kError,
     "The file is not empty.",
     "Record again, and call unregister_callback() before the process exits.",
     "The job was killed before PyTorch's observer wrote anything.")
ET_RULE(kCutOff, "FILE-002", kError,
     "The file runs to the end of its JSON.",
     "The job died or the copy is partial, so record or copy it again. et_replay --salvage "
     "replays what is left.",
     "The job ran out of memory in the recorded step, so the file stops in the middle of a "
     "node.")
ET_RULE(kInvalidJson, "FILE-003", kError,
     "The file is JSON.",
     "Copy the file again. If that does not help, give each rank its own file, since ranks "
     "that share one overwrite each other.",
     "# The fault\n"
     "observer.register_callback(\"trace.json\")  # on every rank\n"
     "# The cure\n"
     "observer.register_callback(f\"rank-{rank}.json\")")
ET_RULE(kMissingKey, "FILE-004", kError,
     "The file and its nodes have the keys of their schema, with values of the right type.",
     "Use the file as PyTorch wrote it. If a tool rewrote it, fix that tool.",
     "A script that shrinks traces dropped the \"inputs\" key of each node.")
ET_RULE(kUnknownSchema, "FILE-005", kError,
     "The schema is a 1.x version of the execution trace format.",
     "Record with a PyTorch that writes schema 1.x.",
     "The file has \"schema\": \"2.0.0\".")
ET_RULE(kNewerSchema, "FILE-006", kWarning,
     "The schema is one that this version knows (1.0.1 to 1.1.1).",
     "The file was read as 1.1.1. Upgrade et_replay if the results look wrong.",
     "The file has \"schema\": \"1.2.0\", from a PyTorch that is newer than this et_replay.")
ET_RULE(kUnescapedLabel, "FILE-007", kWarning,
     "Labels hold no raw quote, backslash or newline.",
     "PyTorch does not escape record_function names. Rename the label if other tools must read "
     "the file.",
     "# The fault\n"
     "with record_function('load \"train\"'): ...\n"
     "# The cure\n"
     "with record_function(\"load train\"): ...")
ET_RULE(kMissingResource, "FILE-008", kWarning,
     "Kernel sources that the trace names lie in its resources folder.",
     "Copy or unpack the _resources folder beside the trace.",
     "rank-0.json was copied without the folder rank-0_resources.")
ET_RULE(kLimitPassed, "FILE-009", kIncomplete,
     "The job is within the limits on size, nesting, nodes and ranks.",
     "If you trust the trace, raise the limit with the flag that the message names.",
     "# The fault\n"
     "et_conformance traces  # a trace has 40 million nodes\n"
     "# The cure\n"
     "et_conformance traces --max-nodes 50000000")
ET_RULE(kUnreadableFile, "FILE-010", kError,
     "The file can be read and its gzip data is sound.",
     "Check the file's permissions, or copy it again.",
     "A download of rank-0.json.gz was damaged, so its checksum is wrong.")
ET_RULE(kNoOperator, "FILE-011", kIncomplete,
     "The trace holds at least one operator or collective.",
     "Call start() on the observer before the step and stop() after it.",
     "# The fault\n"
     "observer.start(); observer.stop(); train_step()\n"
     "# The cure\n"
     "observer.start(); train_step(); observer.stop()")
ET_HINT(kSalvaged, "FILE-012",
     "--salvage has nothing to leave out.",
     "The replay lacks the lost nodes. Record or copy the file again.",
     "et_replay --salvage replayed the first half of a file that was cut off.")
ET_RULE(kNotesCutOff, "FILE-013", kIncomplete,
     "A trace that et_record wrote has its notes, whole.",
     "Copy each rank's .notes file along with its trace, or record again.",
     "# The fault\n"
     "scp 'node:traces/*.json' traces/\n"
     "# The cure\n"
     "scp -r node:traces .")
ET_RULE(kNotesOfAnotherRun, "FILE-014", kWarning,
     "The notes beside a trace were written with it.",
     "Remove the old .notes file. It was ignored.",
     "PyTorch's observer wrote a new rank-0.json beside the rank-0.notes of an earlier "
     "et_record.")
ET_RULE(kNoWholeStep, "FILE-015", kIncomplete,
     "The recorder saw a step to its end.",
     "If the job is still running, check again later. If it failed, fix that first. If it was "
     "too short, lower et_record's --skip. A "
     "recording with --hang-mode cannot be certified.",
     "# The fault\n"
     "et_record -o traces -- python train.py --steps 2\n"
     "# The cure\n"
     "et_record -o traces --skip 1 -- python train.py --steps 2")
ET_RULE(kIdleOptimizer, "FILE-016", kWarning,
     "Each of the job's optimizers takes part in every step.",
     "That optimizer's work may be missing. Call et_replay.step() after each round of all "
     "optimizers, and record again.",
     "# The fault\n"
     "for _ in range(5): critic_step()\n"
     "generator_step()\n"
     "# The cure\n"
     "for _ in range(5): critic_step()\n"
     "generator_step()\n"
     "et_replay.step()")
ET_RULE(kHeavierStep, "FILE-017", kIncomplete,
     "No later training step does much more than the recorded ones.",
     "Record a whole round of steps with et_record --steps, or end each round with "
     "et_replay.step().",
     "GRPO generates once for every four updates, and the recorded step was one without "
     "generation. Record with --steps 4.")
ET_NOTICE(kEvaluationLeftOut, "FILE-018",
     "The job does not evaluate between its later steps.",
     "To cover the evaluation too, record the step that holds it with et_record --skip.",
     "The job evaluates after step 10, and step 3 was recorded. --skip 10 records the step "
     "with the evaluation.")
ET_RULE(kRaisedLater, "FILE-019", kWarning,
     "No rank raised an exception after the recorded step.",
     "The job's output has the traceback. The certificate covers only the recorded step.",
     "The recorded step was healthy, and saving a checkpoint at step 20 raised an exception.")
ET_NOTICE(kNotExited, "FILE-020",
     "Every rank exited normally after the recorded step.",
     "If the job is not still running and you did not stop it, look at its output.",
     "et_conformance ran while the job was still training, or the job was killed while one "
     "rank stalled or saved a checkpoint.")
ET_NOTICE(kGraphsBeginLater, "FILE-021",
     "If the job uses CUDA graphs, the recorded step does too.",
     "To replay the graphs, and not the warm-up before them, raise et_record's --skip.",
     "The job warms up for three steps and then captures a graph, so step 3 has none. Record "
     "with --skip 4.")
ET_RULE(kClashingIds, "GRAPH-001", kError,
     "No two nodes share an id.",
     "Use the file as PyTorch wrote it; traces cannot be joined by concatenation.",
     "The nodes of two traces were pasted into one file.")
ET_RULE(kParentCycle, "GRAPH-002", kError,
     "No node is its own ancestor, except the root.",
     "Use the file as PyTorch wrote it. If a tool rewrote it, fix that tool.",
     "A tool renumbered the nodes, so that 12 is the parent of 13 and 13 is the parent of 12.")
ET_RULE(kMissingRoot, "GRAPH-003", kError,
     "The trace has its process node, which PyTorch writes last.",
     "Record again, and call unregister_callback() before the process exits.",
     "The script ended with os._exit(), so the observer never finished the file.")
ET_NOTICE(kMissingParent, "GRAPH-004",
     "Every node's parent is in the file.",
     "Nothing. Such nodes are replayed like any others, and only the JSON report lists this.",
     "Activation checkpointing stops its recomputation with an exception, so PyTorch never "
     "writes the range around it.")
ET_RULE(kWorkerIds, "GRAPH-005", kWarning,
     "No forked process wrote into the file.",
     "Record with num_workers=0, or start the DataLoader's workers before the observer is "
     "registered.",
     "# The fault\n"
     "observer.register_callback(path)\n"
     "batches = iter(loader)\n"
     "# The cure\n"
     "batches = iter(loader)\n"
     "observer.register_callback(path)")
ET_RULE(kUnsetParent, "GRAPH-006", kError,
     "No node has parent 0, which marks a node that the observer failed to record.",
     "PyTorch cannot record sparse CSR or strided nested tensors. Record without them.",
     "nn.TransformerEncoder makes nested tensors in inference with a padding mask. Pass "
     "enable_nested_tensor=False.")
ET_RULE(kChakraRecord, "CHAKRA-001", kError,
     "A Chakra file is a GlobalMetadata record and then nodes.",
     "Copy the file again, or fix the tool that wrote it.",
     "A converter wrote only nodes, with no GlobalMetadata record before them.")
ET_RULE(kChakraDangling, "CHAKRA-002", kError,
     "Every dependency is a node of the file.",
     "Remove the dependency, or write the file with et_trace export.",
     "A script removed node 7, and node 8 still lists it in data_deps.")
ET_RULE(kChakraCycle, "CHAKRA-003", kError,
     "No node depends on itself.",
     "Fix the tool that wrote the file, or write it with et_trace export.",
     "Node 4 depends on node 5, and node 5 on node 4.")
ET_RULE(kChakraAttribute, "CHAKRA-004", kError,
     "A node has the attributes that ASTRA-sim needs, with values that it takes.",
     "Add or correct the attribute, or write the file with et_trace export.",
     "A collective's node has no comm_size.")
ET_RULE(kChakraAttributeType, "CHAKRA-005", kError,
     "An attribute has the type that all of the simulator's readers take.",
     "Store it with the type that the message names.",
     "comm_size is stored as a string.")
ET_RULE(kChakraUnmodelled, "CHAKRA-006", kError,
     "ASTRA-sim models every kind of node and collective in the file.",
     "Replace it with an all-reduce or with sends and receives, as et_trace export does.",
     "The file has a GATHER collective, which the simulator does not model.")
ET_RULE(kChakraGroup, "CHAKRA-007", kIncomplete,
     "The members of every group are known.",
     "Put the simulator's group file beside the traces, as PREFIX.groups.json.",
     "A collective has pg_name \"2\", and no file says which ranks that group has.")
ET_RULE(kChakraLimitsSimulator, "CHAKRA-008", kWarning,
     "The file works in every mode and build of ASTRA-sim.",
     "If you use the mode or build that the message names, fix the node.",
     "A send has no bytes, which the analytical back end never finishes.")
ET_RULE(kChakraRace, "CHAKRA-009", kWarning,
     "Whether the simulator deadlocks does not depend on how long calls take.",
     "Chain each rank's collectives and sends in an order that all ranks share.",
     "Two collectives of a rank do not depend on each other, so ranks may start them in "
     "different orders.")
ET_RULE(kArgumentCount, "OP-001", kError,
     "An operator has as many inputs and outputs as its schema.",
     "PyTorch cannot record sparse CSR or strided nested tensors. Record without them.",
     "The job passed a sparse CSR tensor, and PyTorch's observer stopped in the middle of the "
     "node's inputs.")
ET_RULE(kArgumentType, "OP-002", kError,
     "Each argument has a type that the operator's schema takes.",
     "Use the file as PyTorch wrote it. If a tool rewrote it, fix that tool.",
     "An edited node gives aten::mm a number where its schema has a Tensor.")
ET_RULE(kRaggedArrays, "OP-003", kError,
     "A node's values, shapes, types and strides describe the same arguments.",
     "Use the file as PyTorch wrote it. If a tool rewrote it, fix that tool.",
     "An edit removed an argument's value and left its shape and type.")
ET_RULE(kUnreadableOpSchema, "OP-004", kError,
     "An operator's op_schema is a function signature.",
     "Use the file as PyTorch wrote it. If a tool rewrote it, fix that tool.",
     "A tool that anonymizes traces replaced op_schema with a hash.")
ET_RULE(kElementCount, "TENSOR-001", kError,
     "A tensor's element count is the product of its shape.",
     "When editing a trace, change a tensor's shape and element count together.",
     "An edit changed a shape from [8, 4] to [16, 4], and left the element count at 32.")
ET_RULE(kNegativeSize, "TENSOR-002", kError,
     "No size, stride, offset or element count is negative.",
     "Use the file as PyTorch wrote it. If a tool rewrote it, fix that tool.",
     "An edit wrote -1 for a size, as in view().")
ET_RULE(kItemSize, "TENSOR-003", kError,
     "A tensor's item size is that of its dtype.",
     "When editing a trace, change a tensor's type and item size together.",
     "An edit changed float32 to bfloat16, and left the item size at 4.")
ET_RULE(kUnknownDType, "TENSOR-004", kError,
     "Every tensor has a dtype that PyTorch writes.",
     "Upgrade et_replay if the dtype is new in PyTorch.",
     "The job uses a dtype that was added to PyTorch after this release of et_replay.")
ET_RULE(kTensorTooLarge, "TENSOR-005", kError,
     "No tensor spans more than --max-tensor-size, by default 256 TiB.",
     "No machine holds such a tensor, so the file is damaged. Record again.",
     "A damaged digit made a tensor's shape [8, 4000000000000000].")
ET_HINT(kContradictsProducer, "TENSOR-006",
     "An operator takes a tensor with the dtype and extent that its producer gave it.",
     "If you edited the trace, change the tensor wherever it occurs. Otherwise PyTorch has "
     "only reused its ids, and there is nothing to do.",
     "An edit changed the dtype of a tensor where it is read, but not where it is made.")
ET_HINT(kHiddenWork, "WORK-001",
     "The trace describes all of the job's work.",
     "Register the kernel as an operator with torch.library. Until then a replay leaves its "
     "work out, and is incomplete.",
     "# The fault\n"
     "y = my_extension.forward(x)\n"
     "# The cure\n"
     "y = torch.ops.mine.forward(x)  # registered with torch.library")
ET_HINT(kSuspectedWork, "WORK-002",
     "There is no sign of a kernel that bypassed PyTorch's dispatcher.",
     "If an extension's kernel ran here, register it as an operator with torch.library. "
     "Otherwise there is nothing to do.",
     "The job reads a torch.empty() that no operator wrote. An extension may have filled it.")
ET_NOTICE(kUnaccountedTime, "WORK-003",
     "Operators account for the job's kernels and for most of its time.",
     "If an extension's kernel ran here, register it as an operator with torch.library. Python "
     "itself is not replayed.",
     "A forward pass spends 40 ms in a Python loop or in NumPy.")
ET_RULE(kRecordedWithoutData, "WORK-004", kIncomplete,
     "The job computed on real tensors, not on meta or fake ones.",
     "Such a trace does not show what would run. Record with real tensors, or with et_record "
     "--dry-run.",
     "# The fault\n"
     "with FakeTensorMode(): train_step()  # under the observer\n"
     "# The cure\n"
     "et_record -o traces --dry-run --world-size 8 -- python train.py")
ET_RULE(kUnreadableCollective, "COMM-001", kError,
     "A collective's record has a known name and layout.",
     "Upgrade et_replay if the collective is new in PyTorch.",
     "The job uses a collective that was added to PyTorch after this release of et_replay.")
ET_RULE(kUndeclaredGroup, "COMM-002", kError,
     "Some rank's trace lists the members of each group.",
     "Create every group before the observer starts, or name the members with --groups.",
     "# The fault\n"
     "observer.start()\n"
     "group = dist.new_group([0, 1])\n"
     "# The cure\n"
     "group = dist.new_group([0, 1])\n"
     "observer.start()")
ET_RULE(kPeerOutsideGroup, "COMM-003", kError,
     "The peer of a send or receive is a rank of its group.",
     "Peers are numbered within the group. Check the node against the group table.",
     "An edited node sends to rank 5 of a group of 4.")
ET_RULE(kRootOutsideGroup, "COMM-004", kError,
     "The root of a rooted collective is a rank of its group.",
     "Roots are numbered within the group. Check the node against the group table.",
     "An edited broadcast has root 5 in a group of 4.")
ET_RULE(kSplits, "COMM-005", kError,
     "An all-to-all has one split for each member, and the splits add up to its tensors.",
     "When editing a trace, change the splits and the tensors together.",
     "An edit changed an all-to-all's input to 16 rows, and left its splits at [4, 4].")
ET_RULE(kBufferSizes, "COMM-006", kError,
     "A collective's inputs and outputs fit each other, in size and dtype, and the size of its "
     "group.",
     "When editing a trace, change a collective's inputs and outputs together.",
     "An edit doubled the input of an all-gather, and left its output as it was.")
ET_RULE(kRecordDisagrees, "COMM-007", kError,
     "A record's named attributes, its arguments and its c10d operator say the same.",
     "When editing a trace, change every copy of the value.",
     "An edit changed a record's \"collective_name\" attribute, and not the argument that "
     "repeats it.")
ET_RULE(kUnreadableGroupTable, "COMM-008", kWarning,
     "The process group table is whole.",
     "The groups were rebuilt from the calls. If they come out ambiguous, record with "
     "et_record.",
     "The job has so many groups that PyTorch cut the table's text short.")
ET_RULE(kGroupMembership, "COMM-009", kError,
     "A rank is a member of each group it uses, at the place and size that it records.",
     "Check that each file's name carries the rank that wrote it.",
     "The files of ranks 1 and 2 were given each other's names.")
ET_RULE(kUsedInFlight, "COMM-010", kError,
     "No operator uses a buffer while its collective is in flight.",
     "Call wait() on the collective's work first. As it is, the job's results depend on "
     "timing.",
     "# The fault\n"
     "work = dist.all_reduce(grad, async_op=True)\n"
     "grad /= world_size\n"
     "# The cure\n"
     "work = dist.all_reduce(grad, async_op=True)\n"
     "work.wait()\n"
     "grad /= world_size")
ET_RULE(kSymmetricMemory, "COMM-011", kIncomplete,
     "Ranks exchange data only through process groups.",
     "A replay cannot read another rank's memory. Record with symmetric memory and "
     "asynchronous tensor parallelism off.",
     "The job turns on asynchronous tensor parallelism, which reads other ranks' memory "
     "directly.")
ET_RULE(kGroupTablesDisagree, "MATCH-001", kError,
     "Members of a group declare the same members.",
     "Call new_group with the same ranks on every rank. If you do, check that all files come "
     "from one run.",
     "# The fault\n"
     "group = dist.new_group([rank, (rank + 1) % 4])\n"
     "# The cure\n"
     "groups = [dist.new_group([r, (r + 1) % 4]) for r in range(4)]")
ET_RULE(kKindDiffers, "MATCH-002", kError,
     "Members of a group issue the same kinds of collective.",
     "Look for a branch on the rank or on data, and make all ranks issue the same call.",
     "# The fault\n"
     "if rank == 0: dist.broadcast(seed, 0)\n"
     "dist.all_reduce(loss)\n"
     "# The cure\n"
     "dist.broadcast(seed, 0)\n"
     "dist.all_reduce(loss)")
ET_RULE(kDTypeDiffers, "MATCH-003", kError,
     "Members of a group use the same dtype in a collective.",
     "Look for a cast or an autocast setting that differs by rank, and give the tensor one "
     "dtype.",
     "# The fault\n"
     "dist.all_reduce(torch.tensor(total))  # 0 on one rank, 1.5 on another\n"
     "# The cure\n"
     "dist.all_reduce(torch.tensor(total, dtype=torch.float32))")
ET_RULE(kSizeDiffers, "MATCH-004", kError,
     "Members of a group agree on a collective's sizes.",
     "Look for a batch, sequence or shard whose size differs by rank, and pad it.",
     "# The fault\n"
     "dist.all_gather(parts, tokens)  # each rank has its own length\n"
     "# The cure\n"
     "dist.all_gather(parts, pad_to(tokens, max_length))")
ET_RULE(kRootDiffers, "MATCH-005", kError,
     "Members of a group name the same root.",
     "Pass the same src or dst, as a global rank, on every member.",
     "# The fault\n"
     "dist.broadcast(weights, src=rank)\n"
     "# The cure\n"
     "dist.broadcast(weights, src=0)")
ET_RULE(kMissingCollective, "MATCH-006", kError,
     "Every member of a group issues each of its collectives.",
     "Look for a branch that skips the call, an unused parameter or data that ran out, and "
     "make every member issue the call.",
     "# The fault\n"
     "if rank == 0:\n"
     "    dist.all_reduce(loss)\n"
     "    print(loss)\n"
     "# The cure\n"
     "dist.all_reduce(loss)\n"
     "if rank == 0:\n"
     "    print(loss)")
ET_RULE(kOrderDiffers, "MATCH-007", kError,
     "Members of a group issue its collectives in the same order.",
     "Look for a loop over a set, or hooks that fire in another order, and give all ranks one "
     "order.",
     "# The fault\n"
     "for name in set(metrics): dist.all_reduce(metrics[name])\n"
     "# The cure\n"
     "for name in sorted(metrics): dist.all_reduce(metrics[name])")
ET_RULE(kAllToAllPair, "MATCH-008", kError,
     "In an all-to-all, each rank expects what the other sends it.",
     "Exchange the split sizes first, so that each rank knows what it will receive.",
     "# The fault\n"
     "dist.all_to_all_single(out, x, my_counts, my_counts)\n"
     "# The cure\n"
     "dist.all_to_all_single(their_counts, my_counts)\n"
     "dist.all_to_all_single(out, x, their_counts.tolist(), my_counts.tolist())")
ET_RULE(kUnmatchedTransfer, "MATCH-009", kError,
     "Each send has a receive of the same size and tag on its peer.",
     "Give the send and its receive the same size and tag, and each other as peers.",
     "# The fault\n"
     "dist.send(x, dst=1, tag=1)  # rank 1 receives with tag=0\n"
     "# The cure\n"
     "dist.send(x, dst=1, tag=0)")
ET_RULE(kDeadlock, "MATCH-010", kError,
     "No ranks wait for each other in a cycle.",
     "Issue collectives in one order on all ranks, and post receives before blocking on sends.",
     "# The fault\n"
     "dist.recv(x, src=peer); dist.send(y, dst=peer)  # on both ranks\n"
     "# The cure\n"
     "work = dist.irecv(x, src=peer); dist.send(y, dst=peer); work.wait()")
ET_RULE(kNoGroupFits, "MATCH-011", kError,
     "Where a trace names no groups, some choice of groups makes the ranks agree.",
     "Look for a call that one rank skips, resizes or gives another group. Record with "
     "et_record to get its line.",
     "In a plain Gloo trace, which names no groups, one rank skipped an all-reduce.")
ET_RULE(kAmbiguousGroup, "MATCH-012", kWarning,
     "Where a trace names no groups, only one choice of groups makes the ranks agree.",
     "Record with et_record, which notes the groups, or name them with --groups.",
     "In a plain Gloo trace of a 2 x 2 mesh, an all-reduce fits both the rows and the columns.")
ET_RULE(kOneMemberFit, "MATCH-013", kWarning,
     "No collective has to be explained by a group of one rank.",
     "Check that the other ranks should not issue this call too. If its group really has one "
     "member, say so with --groups.",
     "In a plain Gloo trace, only rank 2 has an all-reduce of 7 elements.")
ET_RULE(kReductionDiffers, "MATCH-014", kError,
     "Members of a group name the same reduction.",
     "Pass the same op on every member.",
     "# The fault\n"
     "dist.all_reduce(x, op=ReduceOp.MAX if rank == 0 else ReduceOp.SUM)\n"
     "# The cure\n"
     "dist.all_reduce(x, op=ReduceOp.SUM)")
ET_RULE(kUnlistedGroups, "MATCH-015", kWarning,
     "Where a trace names no groups, the groups in its table are enough.",
     "Create every group before the observer starts, or name the members with --groups.",
     "The job called new_group after PyTorch's observer had started, so no table lists that "
     "group.")
ET_RULE(kNeverEnded, "MATCH-016", kError,
     "No rank is left waiting in a collective that cannot end.",
     "Make every member of the group issue the same calls in the same order.",
     "# The fault\n"
     "if rank == 0:\n"
     "    dcp.save(state, checkpoint_id=path)  # every rank must call it\n"
     "# The cure\n"
     "dcp.save(state, checkpoint_id=path)")
ET_HINT(kComputeDiffers, "MATCH-017",
     "Ranks that issue the same collectives compute within a factor of four of each other.",
     "Unless the work is uneven by design, check each rank's batch.",
     "Rank 0 got a batch of 64 rows, and the others got 8.")
ET_RULE(kModuleOrderDiffers, "MATCH-018", kError,
     "Ranks that run the same modules' collectives run them in one order.",
     "Call the modules in the same order on all ranks. Their sizes agree, so nothing fails, "
     "but each gets another module's data.",
     "# The fault\n"
     "for tower in random.sample(towers, 2): x = tower(x)  # FSDP modules\n"
     "# The cure\n"
     "for tower in towers: x = tower(x)")
ET_RULE(kCallsOnThreads, "MATCH-019", kIncomplete,
     "Collectives that a rank issues from several threads can be replayed in one order.",
     "Use et_record --skip to record a step in which no background thread, such as an "
     "asynchronous checkpoint, communicates.",
     "dcp.async_save was still running during the recorded step.")
ET_RULE(kSharedGpu, "MATCH-020", kWarning,
     "Each rank of a dry run that uses NCCL has its own GPU.",
     "NCCL refuses two ranks on one GPU. Call "
     "torch.cuda.set_device(int(os.environ['LOCAL_RANK'])), unless your launcher shows each "
     "rank only its own GPU.",
     "# The fault\n"
     "model.cuda()  # GPU 0 on every rank\n"
     "# The cure\n"
     "torch.cuda.set_device(int(os.environ['LOCAL_RANK']))\n"
     "model.cuda()")
ET_RULE(kReplicasDrift, "SYNC-001", kError,
     "A parameter that the job declares to be replicated stays equal on its ranks.",
     "Reduce the value at that line over those ranks, or give them the same inputs and seeds. "
     "If they drift on purpose, as in local SGD, list SYNC-001 with --expect-failures.",
     "# The fault\n"
     "loss = ddp_model.module(batch)  # bypasses DDP\n"
     "# The cure\n"
     "loss = ddp_model(batch)")
ET_RULE(kUnsyncedParameter, "SYNC-002", kWarning,
     "In a data-parallel job, parameters outside DDP and FSDP are kept equal too.",
     "Put the parameter inside the wrapped model, or broadcast it once and reduce its gradient "
     "in each step.",
     "# The fault\n"
     "logits = head(DDP(body)(x))\n"
     "# The cure\n"
     "logits = DDP(nn.Sequential(body, head))(x)")
ET_RULE(kSwappedContents, "SYNC-003", kError,
     "Matched collectives carry the same things on all ranks.",
     "Send the tensors in one order, for example by sorted names. Their sizes agree, so "
     "nothing fails, but the results are wrong.",
     "# The fault\n"
     "for value in metrics.values(): dist.all_reduce(value)  # ranks filled it in other orders\n"
     "# The cure\n"
     "for name in sorted(metrics): dist.all_reduce(metrics[name])")
ET_RULE(kBranchDiffers, "SYNC-004", kWarning,
     "No collective depends on a branch that the ranks may take differently.",
     "All-reduce the condition before the branch. Otherwise the job hangs as soon as the ranks "
     "disagree.",
     "# The fault\n"
     "if loss.item() > 100: continue\n"
     "# The cure\n"
     "spike = (loss > 100).float()\n"
     "dist.all_reduce(spike, op=ReduceOp.MAX)\n"
     "if spike.item(): continue")
ET_HINT(kUnneededReductions, "SYNC-005",
     "Gradients are reduced once for each update.",
     "Use no_sync() for all but the last micro-batch, and do not reduce what DDP already has.",
     "# The fault\n"
     "for part in parts: model(part).backward()\n"
     "# The cure\n"
     "with model.no_sync():\n"
     "    for part in parts[:-1]: model(part).backward()\n"
     "model(parts[-1]).backward()")
ET_RULE(kReplicasMayDrift, "SYNC-006", kIncomplete,
     "In a dry run, all ranks make the same changes to a replicated parameter and its gradient.",
     "Make each change, such as clipping or loading, on all ranks. If it leaves the values as "
     "they are, which a dry run cannot tell, list SYNC-006 with --expect-failures.",
     "# The fault\n"
     "if rank == 0: clip_grad_norm_(model.parameters(), 1.0)\n"
     "# The cure\n"
     "clip_grad_norm_(model.parameters(), 1.0)")
ET_RULE(kDoesNotFit, "MEMORY-001", kError,
     "The job's tensors fit in the GPU that --machine named, for the dry run or the check.",
     "Use a smaller batch, more sharding or activation checkpointing, or free a tensor "
     "sooner. et_trace info shows what holds the memory.",
     "# The fault\n"
     "loss = cross_entropy(logits.float(), labels)  # a float32 copy of all logits\n"
     "# The cure\n"
     "loss = sum(cross_entropy(part.float(), own, reduction='sum')\n"
     "           for part, own in zip(logits.chunk(8), labels.chunk(8))) / len(labels)")
ET_RULE(kMayNotFit, "MEMORY-002", kWarning,
     "The job leaves 5% of its GPU's memory free.",
     "Use less memory. If much is reserved and unused, set "
     "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. If this is not your GPU, name yours "
     "with --machine.",
     "PyTorch would reserve 77 GiB of an H100's 79, and CUDA and NCCL need the rest.")
ET_RULE(kOutputDiffers, "REPLAY-001", kError,
     "Each output has its recorded shape and dtype.",
     "Replay with the PyTorch version that recorded the trace.",
     "An operator returns float32 in this PyTorch, and returned bfloat16 in the one that "
     "recorded the trace.")
ET_RULE(kDataDependentShape, "REPLAY-002", kIncomplete,
     "Generated data gives each data-dependent shape as recorded.",
     "If integers decide the shape, record with et_record --save-integers. If floats do, list "
     "the finding with --expect-failures.",
     "nonzero() found 17 elements in the job, and finds 64 in generated data.")
ET_RULE(kOperatorFailed, "REPLAY-003", kError,
     "Each operator accepts its recorded arguments.",
     "If the trace is unedited, replay with the PyTorch version that recorded it.",
     "An edited aten::mm multiplies [8, 4] by [5, 8].")
ET_RULE(kStoodIn, "REPLAY-004", kIncomplete,
     "All recorded work can run here.",
     "Replay with the PyTorch version and the kind of device that recorded the trace. If you "
     "cannot, list the finding with --expect-failures.",
     "# The fault\n"
     "et_conformance traces  # the job calls torchvision::nms\n"
     "# The cure\n"
     "et_conformance traces --import torchvision")
ET_RULE(kSkipped, "REPLAY-005", kIncomplete,
     "No work is left out on request.",
     "Run without --skip and --auto-shrink.",
     "et_conformance was run with --skip aten::mm.")
ET_RULE(kCrash, "REPLAY-006", kError,
     "No rank crashes.",
     "Leave the operator out with --skip to replay the rest, and report the trace.",
     "A kernel of a loaded library dereferences a null pointer.")
ET_RULE(kStall, "REPLAY-007", kError,
     "Every rank makes progress within the time-out.",
     "If that operator is only slow, raise --timeout.",
     "A float16 product of a GPU job takes over ten minutes on this CPU.")
ET_RULE(kWrongCollectiveResult, "REPLAY-008", kError,
     "Each collective delivers what its members sent.",
     "The backend or the network is at fault, not the trace. Try another one.",
     "A custom backend's all-reduce leaves out one rank's share.")
ET_RULE(kTooLittleMemory, "REPLAY-009", kIncomplete,
     "The replay fits in this machine's memory.",
     "Use et_conformance --level probe, or replay one rank with --rank N. For et_replay, "
     "--recycle-storages also saves memory.",
     "# The fault\n"
     "et_conformance traces  # 8 ranks of 60 GiB on a laptop\n"
     "# The cure\n"
     "et_conformance traces --level probe")
ET_RULE(kStridesDiffer, "REPLAY-010", kWarning,
     "On the recorded kind of device, each output has its recorded strides.",
     "The replay adds a copy into the recorded layout. For exact times, replay with the job's "
     "PyTorch.",
     "A convolution returned channels_last in the job, and returns a contiguous tensor in this "
     "PyTorch.")
ET_RULE(kDetachedBuffer, "REPLAY-011", kError,
     "In combined mode, collectives carry the tensors that compute wrote.",
     "This is a bug in et_replay. Please report it with the trace.",
     "An all-reduce was replayed on a new buffer, and not on the gradients.")
ET_RULE(kModesDisagree, "REPLAY-012", kError,
     "Combined mode runs exactly what compute-only and comm-only run together.",
     "This is a bug in et_replay. Please report it with the trace.",
     "An operator ran in compute-only mode and not in combined mode.")
ET_RULE(kRecyclingChangesResults, "REPLAY-013", kError,
     "Results are the same with and without storage recycling.",
     "This is a bug in et_replay. Please report it with the trace, and replay without "
     "--recycle-storages.",
     "A storage was freed and reused while a view still needed it.")
ET_RULE(kRecordingDiffers, "REPLAY-014", kError,
     "A recording of the replay holds every operator that ran as recorded.",
     "This is a bug in et_replay. Please report it with the trace.",
     "The replay counted an operator that its own trace does not show.")
ET_RULE(kWorkersMixedIn, "REPLAY-015", kIncomplete,
     "Every replayed node comes from the rank's own process.",
     "Record with num_workers=0, or start the DataLoader's workers before the observer is "
     "registered.",
     "DataLoader workers were forked while PyTorch's observer was registered, and wrote their "
     "operators into the rank's file.")
ET_RULE(kCollectiveFailed, "REPLAY-016", kError,
     "Each collective completes.",
     "Look at the rank named and at the network, or raise --timeout if a rank is only slow.",
     "A firewall between two hosts drops Gloo's connections.")
ET_RULE(kLibraryNotLoaded, "REPLAY-017", kWarning,
     "Each library named with --load-library loads.",
     "Check the path, and that the library was built for this version of LibTorch.",
     "libmy_ops.so was built against PyTorch 2.10, and et_replay runs on 2.16.")
ET_RULE(kInnerCallsMissing, "REPLAY-018", kIncomplete,
     "On the recorded kind of device, each operator makes the inner calls that it made in the "
     "job.",
     "If integers decide its work, record with et_record --save-integers. Otherwise replay "
     "with the PyTorch version that recorded it.",
     "A library's operator loops over the boxes that pass a threshold, and no generated box "
     "passes.")
ET_RULE(kKernelNotReplayed, "REPLAY-019", kIncomplete,
     "Neither the job's Kineto trace nor its notes show work outside the operators.",
     "Register the kernel as an operator with torch.library, record again, and replay with "
     "--import or --load-library.",
     "An extension fills a tensor through data_ptr(), so the tensor changes while no operator "
     "runs.")
ET_RULE(kUpsetByValues, "REPLAY-020", kIncomplete,
     "A library's operators and a GPU's kernels run correctly on generated values.",
     "Record with et_record --save-integers, so that the operator gets the job's own integers.",
     "A library's lookup crashes on generated offsets, because it does not check them.")
ET_RULE(kDeviceComputesNothing, "REPLAY-021", kIncomplete,
     "The device computes results.",
     "Replay on a real GPU, or with --cpu.",
     "The replay ran on the test suite's fake CUDA libraries, whose kernels do nothing.")
ET_HINT(kTooFewGpus, "REPLAY-022",
     "Where there are GPUs, each rank has its own.",
     "Use a GPU for each rank, or replay one rank on a GPU with --rank N.",
     "A job of 8 ranks was replayed on a machine with 2 GPUs, so it ran on the CPU.")
ET_RULE(kModuleNotImported, "REPLAY-023", kIncomplete,
     "Each module named with --import is imported.",
     "Check that the Python in which et_replay is installed can import it, from this folder.",
     "--import my_ops was given, and my_ops.py is in another folder.")
ET_NOTICE(kTimeMissing, "REPLAY-024",
     "On the recorded kind of device, an operator whose work follows its values takes about "
     "its recorded time.",
     "If integers decide its work, record with et_record --save-integers.",
     "The job's embedding lookups missed the cache, and generated indices hit it.")
ET_HINT(kTimeNotTheJobs, "REPLAY-025",
     "Compiled and fused code runs as it did in the job, so that its time is the job's.",
     "The work is replayed, but its time differs. For the job's time, replay with a C++ "
     "compiler and the job's libraries, on the recorded kind of device.",
     "The machine has no C++ compiler, so a compiled graph ran operator by operator.")
ET_RULE(kReplayerFailed, "REPLAY-026", kError,
     "The command of --replayer succeeds, and leaves a whole trace for each rank.",
     "Run it by hand. It must record its run with PyTorch's observer, as rank-N.json under "
     "{out}.",
     "The replayer wrote its traces to its working folder, and not to {out}.")
ET_RULE(kReplayerOperators, "REPLAY-027", kError,
     "The command of --replayer runs the job's operators, with their shapes, and no others.",
     "The replayer is at fault, not the trace. List a known gap with --expect-failures.",
     "The replayer drops _foreach operators.")
ET_RULE(kReplayerCalls, "REPLAY-028", kError,
     "The command of --replayer issues the job's collectives, with their sizes and in their "
     "order.",
     "The replayer is at fault, not the trace. List a known gap with --expect-failures.",
     "The replayer issues an all-reduce on all ranks, where the job used a group of two.")
ET_RULE(kReplayerBuffers, "REPLAY-029", kError,
     "The collectives of --replayer carry what its operators computed.",
     "The replayer is at fault, not the trace. Its collectives will not wait for compute as "
     "the job's did.",
     "The replayer all-reduces a new buffer, and not the gradients that it computed.")
ET_RULE(kReplayerUnjudged, "REPLAY-030", kIncomplete,
     "All of the job's work would show in the trace of --replayer.",
     "Compiled and hidden kernels leave no node, so list the finding with --expect-failures.",
     "The job uses torch.compile, whose kernels leave no node in the replayer's trace.")
ET_RULE(kFilteredRun, "KIT-001", kIncomplete,
     "Every check of the level runs.",
     "Run without --gtest_filter and without sharding.",
     "et_conformance was run with --gtest_filter=Static.*")
ET_RULE(kStaleExpectation, "KIT-002", kError,
     "Each expected failure still occurs.",
     "Remove the entry from the expected-failure list.",
     "The list expects REPLAY-004 for fbgemm, and the job no longer uses that library.")
ET_RULE(kVanishedJob, "KIT-003", kError,
     "With --recursive, each baseline still has its job.",
     "Check that the job was recorded. If it is gone for good, delete its baseline.",
     "The CI step that records one of the jobs was skipped, so its folder is missing.")
