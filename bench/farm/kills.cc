// Kills the server and its workers at random, then holds the log against what was acknowledged.
#include <fcntl.h>

#include <fstream>

#include "bench/farm/harness.h"
#include "db/database.h"

namespace hone {

void WorkAndJournal(const Path& access, const Path& journal) {
  const Descriptor file(open(journal.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600));
  const auto stored = [&](const proto::LeaseResult& result) {
    std::string lines;
    for (const proto::Measurement& trial : result.trials())
      lines += fmt::format("{} {}\n", result.lease(), trial.schedule());
    Require(WriteAll(file.get(), lines));
  };
  SyntheticWorker{access, 0.002, nullptr, stored}.Run(std::atomic<bool>(false));
}

bool MeasureKills(int kills) {
  constexpr int kWorkers = 4;
  BenchServer server("1s");
  server.Start();
  const Path access = server.InviteWorkers();
  const Path journal = server.folder() / "journal";
  const auto start_worker = [&] {
    return Require(
        Process::Start({SiblingProgram("farm-bench"), "journal", access, journal}, {}, false));
  };
  std::vector<std::unique_ptr<Process>> workers(kWorkers);
  std::ranges::generate(workers, start_worker);
  std::mt19937 random(1);
  int server_kills = 0;
  for (int kill = 0; kill < kills; ++kill) {
    Client admin = server.Admin();
    Require(KeepJobsComing(admin, 3, [&] { return JobFor(RandomModel(random, 6, 2), 400); }));
    SleepFor(std::uniform_real_distribution(0.05, 0.6)(random));
    if (random() % 2 == 0) {
      ++server_kills;
      server.Start();
    } else {
      workers[random() % kWorkers] = start_worker();
    }
  }
  workers.clear();

  Database log = Require(Database::Open(server.state() / "hone.db", Database::Mode::kExisting));
  const auto count = [&](const char* sql, const std::vector<SqlValue>& parameters) {
    int64_t result = 0;
    Require(log.Run(sql, parameters, [&](Row row) { result = row.Integer(); }));
    return result;
  };
  int64_t acknowledged = 0;
  int64_t lost = 0;
  std::ifstream lines(journal);
  for (std::string lease, schedule; lines >> lease >> schedule; ++acknowledged) {
    // A challenger that returns for a duel keeps its first trial, in an earlier batch.
    lost += count(
        "SELECT count(*) = 0 FROM batches own JOIN batches b ON b.device_class = own.device_class "
        "AND b.task = own.task "
        "JOIN trials t ON t.batch = b.id WHERE own.id = ? AND t.schedule = ?",
        {lease, schedule});
  }
  const int64_t doubled = count(
      "SELECT count(*) FROM (SELECT 1 FROM trials t JOIN batches b ON b.id = t.batch "
      "GROUP BY b.task, t.schedule HAVING count(*) > 1)",
      {});
  fmt::print("{} kills ({} of the server): of {} acknowledged trials, {} lost and {} doubled\n",
             kills, server_kills, acknowledged, lost, doubled);
  return acknowledged > 0 && lost == 0 && doubled == 0;
}

}  // namespace hone
