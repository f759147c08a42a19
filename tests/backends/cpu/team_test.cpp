#include "backends/cpu/team.h"

#include <sys/resource.h>

#include <latch>

#include "support/results.h"

namespace lanefold {
namespace {

TEST(Team, EveryTaskRunsOnceAndIsSeenAfterTheBarrier) {
  for (const int threads : {1, 2, 3, 17}) {
    const std::unique_ptr<Team> team = must(Team::start(threads));
    for (const int tasks : {0, 1, 5, 1000}) {
      constexpr int kStages = 20;
      std::vector<int> runs(tasks);
      std::atomic<int> wrong_views = 0;
      team->run([&](int thread) noexcept {
        for (int stage = 1; stage <= kStages; ++stage) {
          team->share(thread, tasks, [&](int begin, int end) {
            for (int task = begin; task < end; ++task) ++runs[task];
          });
          team->barrier();
          if (std::ranges::count(runs, stage) != tasks) ++wrong_views;
          team->barrier();
        }
      });
      EXPECT_EQ(wrong_views, 0) << tasks << " tasks on " << threads << " threads";
      EXPECT_EQ(runs, std::vector(tasks, kStages));
    }
  }
}

TEST(Team, TheOthersDoTheTasksOfAThreadThatIsLate) {
  const std::unique_ptr<Team> team = must(Team::start(3));
  std::vector<int> doers(100, -1);
  std::latch others_are_done(2);
  team->run([&](int thread) noexcept {
    if (thread == 1) others_are_done.wait();
    team->share(thread, 100,
                [&](int begin, int end) { std::fill(doers.begin() + begin, doers.begin() + end, thread); });
    if (thread != 1) others_are_done.count_down();
  });
  EXPECT_EQ(std::ranges::count(doers, 0) + std::ranges::count(doers, 2), 100);
}

TEST(Team, EachThreadHasItsOwnNumberAndTheCallerIsTheFirst) {
  std::vector<std::thread::id> ids(4);
  must(Team::start(4))->run([&](int thread) noexcept { ids[thread] = std::this_thread::get_id(); });
  EXPECT_EQ(ids[0], std::this_thread::get_id());
  for (const std::thread::id id : ids) EXPECT_EQ(std::ranges::count(ids, id), 1);
}

TEST(Team, AnIdleThreadGoesToSleep) {
  const std::unique_ptr<Team> team = must(Team::start(2));
  const auto sleeps_of_worker = [&] {
    rusage usage{};
    team->run([&](int thread) noexcept {
      if (thread == 1) getrusage(RUSAGE_THREAD, &usage);
    });
    return usage.ru_nvcsw;
  };
  const long before = sleeps_of_worker();
  bool slept = false;
  for (int tries = 0; tries < 1000 && !slept; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    slept = sleeps_of_worker() > before;
  }
  EXPECT_TRUE(slept);
}

TEST(Team, RefusesCountsOutsideItsLimits) {
  EXPECT_TRUE(refused(Team::start(0), ErrorKind::bad_input, "0 threads"));
  EXPECT_TRUE(refused(Team::start(100000), ErrorKind::bad_input, "from 1 to 1024"));
}

}  // namespace
}  // namespace lanefold
