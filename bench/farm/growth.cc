// A real worker and a real server, watched for growth through many trials.
#include "bench/farm/harness.h"
#include "db/server_state.h"

namespace hone {

bool MeasureGrowth(int trials) {
  constexpr int kSamples = 5;
  constexpr int kTrialsPerJob = 500;
  constexpr double kIdleSeconds = 5;
  constexpr double kSlackMegabytes = 3;
  BenchServer server;
  server.Start();
  const Path temporary = server.folder() / "tmp";
  std::filesystem::create_directory(temporary);
  const auto worker = Require(Process::Start(
      {SiblingProgram("hone-worker"), "--server", server.InviteWorkers(), "--key", "real"},
      temporary, false));
  Client client = server.Admin();
  std::mt19937 random(1);
  struct Sample {
    Footprint server, worker;
    int64_t files;
  };
  std::vector<Sample> samples;
  for (int done = 0; std::ssize(samples) < kSamples;) {
    while (done < (std::ssize(samples) + 1) * trials / kSamples) {
      const proto::JobRequest job = JobFor(RandomModel(random, 9, 1), kTrialsPerJob);
      proto::Progress progress;
      for (; !HasEnded(progress); SleepFor(0.25))
        progress = Require(client.Call(&proto::Jobs::Stub::Submit, job));
      Require(progress.has_error() ? Failure("{}", progress.error()) : OkStatus());
      done += progress.trials();
    }
    SleepFor(kIdleSeconds);
    const Sample& now = samples.emplace_back(
        Sample{FootprintOf(server.pid()), FootprintOf(worker->pid()),
               std::distance(std::filesystem::recursive_directory_iterator(temporary), {})});
    fmt::print(
        "after {} real trials: server {:.1f} MB and {} descriptors; idle worker {:.1f} MB, {} "
        "descriptors and {} temporary files\n",
        done, now.server.megabytes, now.server.descriptors, now.worker.megabytes,
        now.worker.descriptors, now.files);
    std::fflush(stdout);
  }
  // The cost model's samples and SQLite's cache fill up first.
  const Sample& early = samples[kSamples / 2];
  const Sample& last = samples.back();
  const auto steady = [](const Footprint& a, const Footprint& b) {
    return b.megabytes <= a.megabytes + kSlackMegabytes && b.descriptors <= a.descriptors;
  };
  return steady(early.server, last.server) && steady(early.worker, last.worker) &&
         last.files <= early.files && last.worker.megabytes <= 50;
}

}  // namespace hone
