#include "et/isolation/isolation.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "et/base/files.h"
#include "et/launch/rank_processes.h"

namespace et {
namespace {

// Everything about a tree that a job could change.
constexpr std::string_view kShowTree = R"(
find . -mindepth 1 \( -type d -printf '%p/\n' -o -printf '%p %y %m %l\n' \) | sort
find . -type f | sort | xargs -r cksum
)";

constexpr std::string_view kMakeTree = R"(
mkdir -p run/step-1/shards run/step-2 data empty
echo one >run/step-1/model; echo shard >run/step-1/shards/0; echo two >run/step-2/model
echo log >run/log; echo rows >data/rows; echo 'echo "$0"' >data/tool; chmod +x data/tool
ln -s step-2 run/latest; ln -s ../data/rows run/rows; ln -s nowhere dangling
)";

class Isolated : public testing::Test {
 protected:
  // The kernel is the reference: the script runs once on real files, and once isolated on a copy.
  void ExpectAsWithRealFiles(const std::string& script) {
    const Result<TemporaryFolder> temporary = TemporaryFolder::Create();
    const std::filesystem::path root = canonical(temporary->path());
    const auto run = [&](std::string_view body, const Isolation& isolation) {
      const std::string whole = fmt::format("cd {}/tree\n{}", root.string(), body);
      const auto child = StartIsolated({"bash", "-c", whole}, ProcessEnvironment(), isolation);
      (*child)->Wait();
      return (*child)->Output();
    };
    const Isolation none = {.guards_files = false, .guards_network = false};
    const Isolation all = {.scratch = root / "scratch"};
    create_directory(root / "tree");
    create_directory(all.scratch);
    const Status works = PrepareAndTry(all);
    ASSERT_TRUE(works.ok()) << works.error();
    const std::string show = std::string(kShowTree) + "find . -printf '%p %T@ %m %n\\n' | sort";
    const std::string before = run(std::string(kMakeTree) + show, none);
    const std::string isolated = run(script + std::string(kShowTree), all);
    EXPECT_EQ(run(show, none), before) << script;
    EXPECT_EQ(isolated, run(script + std::string(kShowTree), none)) << script;
  }
};

TEST_F(Isolated, AJobSeesItsOwnChangesAndLeavesNone) {
  for (const char* const script : {
           "echo new >run/step-2/model; echo more >>run/log; cat run/latest/model",
           "echo through >run/rows; echo made >dangling; : >run/latest/model",
           "rm -r run/step-1; ls run; mkdir run/step-1; ls -A run/step-1; rmdir run empty",
           "mkdir run/tmp; echo x >run/tmp/model; mv -T run/tmp run/step-2; mv run/tmp run/step-3",
           "ls run >/dev/null; rm run/log; mv run old; cat old/step-1/shards/0; mv old/step-1 new",
           "mv run/step-1 kept; cd kept/shards; pwd -P; cat ../model; echo y >>0; cd ../..",
           "mv data/rows run/log; cat run/log; mv run/log a; mv a run/step-2/model; ln "
           "run/latest/model b",
           "chmod 600 data/rows; touch run/log; truncate -s 1 run/step-1/model; sed -i s/o/0/ "
           "run/log",
           "cp -a run copy; tar cf t run; rm -r run; tar xf t; rm t; cp data/tool mine; ./mine "
           ">/dev/null",
           "touch data/new; data/tool; exec 3<data/rows; echo z >>/proc/self/fd/3; echo x "
           ">/dev/stderr | cat",
           "mkdir data; ln -s a data/rows; rm absent; mv absent b; cat data/rows/x; rm data; "
           "mkfifo pipe",
       }) {
    ExpectAsWithRealFiles(script);
  }
}

TEST_F(Isolated, RandomChangesGiveWhatTheKernelGives) {
  const std::vector<std::string> paths = {"run",
                                          "run/step-1",
                                          "run/step-1/shards",
                                          "run/step-1/model",
                                          "run/latest/model",
                                          "run/rows",
                                          "data",
                                          "data/rows",
                                          "data/step-1",
                                          "data/log",
                                          "empty",
                                          "empty/model",
                                          "new",
                                          "new/model",
                                          "new/step-1/model",
                                          "run/log",
                                          "new/shards/0",
                                          "dangling"};
  const std::vector<std::string> commands = {"mv -T {0} {1}",  "mv -T {0} {1}",  "rm -r {0}",
                                             "echo {1} >>{0}", "echo {1} >{0}",  "mkdir {0}",
                                             "rmdir {0}",      "ls -A {0}",      "cat {0}",
                                             "cp {0} {1}",     "ln -sT {0} {1}", "unlink {0}"};
  // NOLINTNEXTLINE(bugprone-random-generator-seed): so that a failure repeats.
  std::mt19937 random(1);
  const auto any = [&](const auto& choices) { return choices[random() % choices.size()]; };
  for (int trial = 0; trial < 20; ++trial) {
    std::string script;
    for (int step = 0; step < 25; ++step) {
      const std::string command = any(commands);
      const std::string first = any(paths);
      script += fmt::format(fmt::runtime(command), first, any(paths)) + "\n";
    }
    ExpectAsWithRealFiles(script);
  }
}

}  // namespace
}  // namespace et
