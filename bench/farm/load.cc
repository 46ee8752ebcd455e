// How busy one server keeps many workers.
#include <numeric>
#include <thread>

#include "base/numbers.h"
#include "bench/farm/harness.h"
#include "server/server.h"

namespace hone {

bool MeasureLoad(int workers) {
  constexpr double kSecondsPerTrial = 0.5;
  constexpr double kArrivalSeconds = 10;
  constexpr double kSettleSeconds = 20;
  constexpr double kWindowSeconds = 40;
  AllowManyConnections();

  BenchServer server;
  server.Start();
  const Path access = server.InviteWorkers();
  Client admin = server.Admin();
  std::mt19937 random(1);
  const double begin = MonotonicSeconds() + kSettleSeconds;
  const double end = begin + kWindowSeconds;
  std::vector<double> busy(workers);
  std::atomic<bool> stop = false;
  std::vector<std::jthread> threads;
  threads.reserve(workers);
  for (int index = 0; index < workers; ++index) {
    threads.emplace_back([&, index] {
      SleepFor(kArrivalSeconds * index / workers);
      const auto worked = [&](double from, double to) {
        busy[index] += std::max(0.0, std::min(to, end) - std::max(from, begin)) / kWindowSeconds;
      };
      SyntheticWorker{access, kSecondsPerTrial, worked}.Run(stop);
    });
  }
  Status status;
  int priority = 0;
  // A job's last batches keep few workers busy, so the queue is deep enough that work never runs
  // out.
  for (; status.ok() && MonotonicSeconds() < end; SleepFor(0.5)) {
    status = KeepJobsComing(admin, 4 + workers / 30, [&] {
      proto::JobRequest job = JobFor(RandomModel(random, 24, 4), 0);
      job.set_priority(--priority);
      return job;
    });
  }
  const Footprint footprint = FootprintOf(server.pid());
  stop = true;
  threads.clear();
  Require(status);
  const double least = std::ranges::min(busy);
  fmt::print(
      "{} workers at {} s a trial: busy {:.1f}% of the time on average, and the least {:.1f}%; the "
      "server peaked at {:.0f} MB\n",
      workers, kSecondsPerTrial, 100 * std::accumulate(busy.begin(), busy.end(), 0.0) / workers,
      100 * least, footprint.peak_megabytes);
  return least >= 0.9;
}

}  // namespace hone
