// A real `hone serve` on loopback, and synthetic work for it.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <random>
#include <string>

#include "base/process.h"
#include "compiler/program/program.h"
#include "net/client.h"

namespace hone {

// Benchmarks have no way to go on after an error.
void Require(const Status& status);

template <typename T>
T Require(StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

void SleepFor(double seconds);
Path SiblingProgram(const std::string& name);

struct Footprint {
  double megabytes;
  double peak_megabytes;
  int64_t descriptors;
};
Footprint FootprintOf(pid_t process);

class BenchServer {
 public:
  explicit BenchServer(std::string lease_timeout = "15s");

  Path state() const { return folder_.path() / "state"; }
  const Path& folder() const { return folder_.path(); }
  pid_t pid() const { return process_->pid(); }

  // Kills one that is running, with SIGKILL. Returns once the new one answers.
  void Start();
  Client Admin() const;
  // Returns the access file.
  Path InviteWorkers() const;

 private:
  TempDir folder_ = Require(TempDir::Create());
  std::string lease_timeout_;
  std::string address_ = "127.0.0.1:0";
  std::unique_ptr<Process> process_;
};

// A chain of `convs` different convs, at about the sizes of a ResNet's if `scale` is 4.
Program RandomModel(std::mt19937& random, int convs, int scale);
proto::JobRequest JobFor(const Program& program, int trials);

// Submits jobs until `active` are under way. Fails if one has failed.
Status KeepJobsComing(Client& client, int active, const std::function<proto::JobRequest()>& make);

struct SyntheticWorker {
  Path access;
  double seconds_per_trial;
  // Gets each stretch of work, in MonotonicSeconds().
  std::function<void(double from, double to)> worked = nullptr;
  // Gets each result that the server has acknowledged.
  std::function<void(const proto::LeaseResult&)> stored = nullptr;

  // On a connection and a machine of its own.
  void Run(const std::atomic<bool>& stop) const;
};

// Each prints its figures, and returns whether they meet the required ones.
bool MeasureKills(int kills);
bool MeasureLoad(int workers);
bool MeasureQueries(int trials);
bool MeasureGrowth(int trials);
// What MeasureKills runs as a child.
void WorkAndJournal(const Path& access, const Path& journal);

}  // namespace hone
