#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "runtime/cpu.h"
#include "runtime/pool.h"
#include "tests/support/support.h"

namespace hone {
namespace {

// Phases whose parts count their runs, and notice if an earlier phase is unfinished.
class Tally {
 public:
  explicit Tally(int threads) : scratch_(threads) {
    for (size_t phase = 0; phase < kParts.size(); ++phase) {
      arguments_[phase] = {this, &counts_[phase]};
      phases_[phase] = {Part, arguments_[phase].data(), kParts[phase]};
    }
    pool_ = hone_pool_create(phases_.data(), threads, scratch_.data(), 1);
  }
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally() { hone_pool_destroy(pool_); }

  // Whether every part ran exactly once in each run, and in order of phases.
  // With `in_pieces`, the pool gets the phases in two stretches, which differ from run to run.
  bool Run(int runs, bool in_pieces = false) {
    for (int run = 0; run < runs; ++run) {
      ++runs_;
      const int cut = in_pieces ? run % static_cast<int>(kParts.size()) : 0;
      hone_pool_run(pool_, 0, cut, nullptr);
      hone_pool_run(pool_, cut, kParts.size(), nullptr);
      if (!Complete(kParts.size() - 1)) return false;
    }
    return !broken_;
  }

 private:
  static constexpr std::array<int64_t, 5> kParts = {1, 7, 2, 33, 3};
  using Counts = std::array<int, 33>;

  bool Complete(size_t phase) const {
    return std::count(counts_[phase].begin(), counts_[phase].end(), runs_) == kParts[phase];
  }

  static void Part(void* const* arguments, int64_t part, void* scratch) {
    auto* self = static_cast<Tally*>(arguments[0]);
    auto* counts = static_cast<Counts*>(arguments[1]);
    const std::atomic_ref<char> busy(*static_cast<char*>(scratch));
    const size_t phase = counts - self->counts_.data();
    if (busy.exchange(1) != 0 || (phase > 0 && !self->Complete(phase - 1))) self->broken_ = true;
    ++(*counts)[part];
    busy = 0;
  }

  std::vector<char> scratch_;
  std::array<Counts, kParts.size()> counts_ = {};
  std::array<std::array<void*, 2>, kParts.size()> arguments_ = {};
  std::array<hone_phase, kParts.size()> phases_ = {};
  hone_pool* pool_;
  int runs_ = 0;
  std::atomic<bool> broken_ = false;
};

cpu_set_t OwnMask() {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof mask, &mask);
  return mask;
}

TEST(PoolTest, RunsEachPartOnceOnAnyNumberOfThreads) {
  for (const int threads : {1, 2, 3, 16}) EXPECT_TRUE(Tally(threads).Run(2000)) << threads;
}

TEST(PoolTest, LateHelpersDoNotMixUpStretches) {
  for (const int threads : {2, 3, 16})
    EXPECT_TRUE(Tally(threads).Run(5000, /*in_pieces=*/true)) << threads;
}

TEST(PoolTest, HelpersGoToSleepAndWakeAgain) {
  Tally tally(3);
  EXPECT_TRUE(tally.Run(10));
  const auto sleepers = [] {
    int count = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      count += Must(RunCommand({"cat", fmt::format("/proc/{}/task/{}/stat", getpid(),
                                                   task.path().filename().string())},
                               "/", Within(10)))
                               .find(") S ") != std::string::npos &&
                       task.path().filename() != std::to_string(getpid())
                   ? 1
                   : 0;
    }
    return count;
  };
  for (const Deadline deadline = Within(30); sleepers() < 2;) ASSERT_OK(deadline.Check());
  EXPECT_TRUE(tally.Run(10));
}

TEST(PoolTest, LeavesTheCallersAffinityAndFloatModeAlone) {
  const cpu_set_t before = OwnMask();
  const unsigned long mode = hone_float_mode();
  EXPECT_TRUE(Tally(2).Run(1));
  const cpu_set_t after = OwnMask();
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
  constexpr unsigned kStickyFlags = 0x3f;
  EXPECT_EQ(hone_float_mode() & ~kStickyFlags, mode & ~kStickyFlags);
}

TEST(PoolTest, FollowsTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(hone_usable_cpus(), 1);
    EXPECT_TRUE(Tally(4).Run(500));
  }).join();
}

TEST(PoolTest, WorksInTheChildOfAFork) {
  auto tally = std::make_unique<Tally>(3);
  ASSERT_TRUE(tally->Run(5));
  const pid_t child = fork();
  if (child == 0) {
    const bool right = tally->Run(5);
    tally.reset();
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

using QuotaTest = WithFolder;

TEST_F(QuotaTest, Version2TakesTheTightestAncestor) {
  Write("proc/self/cgroup", "0::/pod/app\n");
  Write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(hone_cpu_quota(In("").c_str()), 0);
  Write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  Write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(hone_cpu_quota(In("").c_str()), 3);
}

TEST_F(QuotaTest, Version1InAContainerSeesOnlyTheTopFolder) {
  Write("proc/self/cgroup", "5:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(hone_cpu_quota(In("").c_str()), 1);
}

}  // namespace
}  // namespace hone
