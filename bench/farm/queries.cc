// Best-schedule queries against a large log, over TLS.
#include "base/ids.h"
#include "base/numbers.h"
#include "bench/farm/harness.h"
#include "bench/farm/synthetic_device.h"
#include "compiler/program/spec.h"
#include "compiler/wire/task.h"
#include "compiler/wire/wire.h"
#include "db/log.h"
#include "server/fleet.h"

namespace hone {
namespace {

constexpr int kBatchSize = 12;
constexpr int kBatchesPerTask = 16;

void AddTask(Log& log, const Task& task, const std::string& device_class) {
  Require(log.AddTask(task.key));
  for (int index = 0; index < kBatchesPerTask; ++index) {
    proto::Batch batch;
    batch.set_id(NewId());
    batch.set_task(task.key.id());
    batch.set_device_class(device_class);
    batch.set_created(MonotonicSeconds());
    batch.set_holder_gain(1);
    batch.mutable_provenance()->set_generator_version(kGeneratorVersion);
    batch.mutable_holder()->add_seconds(1e-4);
    for (int place = 0; place < kBatchSize; ++place) {
      proto::Measurement* trial = batch.add_trials();
      trial->set_schedule(fmt::format("direct:blocks={},input=1,prefetch=1,rows={},vectors=2",
                                      index + 1, place + 1));
      // A few wrong answers, since each query has to rule those out.
      const bool wrong = index == 0 && place == 0 && task.key.id().starts_with('0');
      trial->set_outcome(wrong ? proto::WRONG_ANSWER : proto::OK);
      if (!wrong) trial->mutable_seconds()->Resize(8, 1.2345e-4 + 1e-6 * place);
    }
    std::vector<proto::Record> records(index % 4 == 0 ? 1 : 0);
    for (proto::Record& record : records) {
      record.set_id(batch.id());
      *record.mutable_task() = task.key;
      record.set_device_class(device_class);
      record.set_schedule(batch.trials(kBatchSize - 1).schedule());
      record.set_gain(1 + 0.01 * index);
      record.set_seconds(1e-4);
    }
    Require(log.AddBatch(batch, records));
  }
}

// Returns the SPECs of its tasks.
std::vector<std::string> FillLog(const Path& path, int trials) {
  const proto::WorkerInfo worker = SyntheticDevice::Info("filler");
  Log log = Require(Log::Open(path, /*create=*/true));
  Require(log.AddDeviceClass(worker.device_class()));
  const proto::DeviceKey key = DeviceKeyOf(worker);
  Require(log.AddDeviceKey(key));
  const Setting setting = SyntheticDevice::OwnSetting();
  std::vector<std::string> specs;
  for (int index = 0; index * kBatchSize * kBatchesPerTask < trials; ++index) {
    specs.push_back(
        fmt::format("c={},h=28,w=28,k={},kernel=3x3,pad=1", 16 + index % 100, 16 + index / 100));
    AddTask(log, ExtractTasks(Lower(Require(ParseConvSpec(specs.back())).graph), setting)[0],
            key.device_class());
  }
  return specs;
}

}  // namespace

bool MeasureQueries(int trials) {
  constexpr int kQueries = 3000;
  BenchServer server;
  const std::vector<std::string> specs = FillLog(server.state() / "hone.db", trials);
  server.Start();
  Client client = server.Admin();
  const proto::WorkerInfo worker = SyntheticDevice::Info("any");
  std::mt19937 random(1);
  // A job makes the server learn from the log, which counts toward its memory.
  proto::JobRequest job = JobFor(RandomModel(random, 24, 4), 0);
  *job.mutable_setting() = ToProto(SyntheticDevice::OwnSetting());
  Require(client.Call(&proto::Jobs::Stub::Submit, job));

  std::vector<double> times;
  for (int query = 0; query < kQueries; ++query) {
    proto::BestRequest request;
    request.set_conv2d(specs[random() % specs.size()]);
    request.mutable_placement()->set_device(worker.key());
    const double start = MonotonicSeconds();
    const proto::BestReply reply = Require(client.Call(&proto::Records::Stub::Best, request));
    times.push_back(1e3 * (MonotonicSeconds() - start));
    Require(reply.tasks(0).source() == "record" ? OkStatus()
                                                : Failure("no record for {}", request.conv2d()));
    SleepFor(0.002);  // Within a credential's rate.
  }
  std::ranges::sort(times);
  const double p99 = times[kQueries * 99 / 100];
  const double megabytes = FootprintOf(server.pid()).peak_megabytes;
  fmt::print(
      "{} trials of {} tasks, {} MB: a query takes {:.2f} ms in the median and {:.2f} ms at p99; "
      "the server peaked at {:.0f} MB\n",
      specs.size() * kBatchSize * kBatchesPerTask, specs.size(),
      std::filesystem::file_size(server.state() / "hone.db") >> 20, Median(times), p99, megabytes);
  return p99 <= 10 && megabytes <= 500;
}

}  // namespace hone
