#include "server/job.h"

#include <algorithm>
#include <cmath>

#include "base/ids.h"
#include "base/numbers.h"
#include "compiler/wire/wire.h"
#include "server/lookup.h"
#include "server/recall.h"
#include "server/results.h"
#include "tuner/duel.h"

namespace hone {
namespace {

int64_t TensorBytes(const Workload& workload) {
  int64_t bytes = workload.output.extent_bytes();
  for (const Operand& input : workload.inputs) bytes += input.extent_bytes();
  return bytes;
}

}  // namespace

StatusOr<Program> CheckJobRequest(const proto::JobRequest& request) {
  constexpr int64_t kMaxTaskBytes = int64_t{2} << 30;
  constexpr size_t kMaxText = 256;
  const std::string& id = request.id();
  if (id.size() < 8 || id.size() > 32 ||
      id.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return BadInput("a job's id must be 8 to 32 hexadecimal digits");
  }
  const proto::Placement& placement = request.placement();
  if (std::max({request.name().size(), placement.device().size(), placement.target().size()}) >
      kMaxText) {
    return BadInput("a job's name, device and target are limited to {} bytes", kMaxText);
  }
  if (!std::isfinite(request.time_budget_seconds()) || request.time_budget_seconds() < 0 ||
      request.max_trials() < 0) {
    return BadInput("a budget must not be negative");
  }
  if (placement.threads() < 0 || placement.threads() > kMaxThreads)
    return BadInput("threads must be from 0 to {}", kMaxThreads);
  HONE_RETURN_IF_ERROR(ParseTarget(placement.target()).status());
  HONE_ASSIGN_OR_RETURN(Program program, FromProto(request.program()));
  if (request.has_setting()) {
    HONE_ASSIGN_OR_RETURN(const Setting setting, FromProto(request.setting()));
    HONE_RETURN_IF_ERROR(CheckSupport(program, setting.target));
  }
  const std::vector<Task> tasks = ExtractTasks(program, {});
  if (tasks.empty()) return BadInput("the model has no conv or dense layer to tune");
  HONE_RETURN_IF_ERROR(CheckTaskCount(tasks));
  for (const Task& task : tasks) {
    if (TensorBytes(task.workload) > kMaxTaskBytes) {
      return BadInput("the tensors of {} are over the limit of {} bytes for tuning", task.spec,
                      kMaxTaskBytes);
    }
  }
  return program;
}

Job::Job(Program program, Setting setting, const proto::JobRequest& request, Log& log, Tuner& tuner)
    : id_(request.id()),
      program_(std::move(program)),
      setting_(std::move(setting)),
      tasks_(ExtractTasks(program_, setting_)),
      log_(log),
      tuner_(tuner),
      budget_(request.time_budget_seconds(), request.max_trials(),
              {static_cast<int>(tasks_.size()), program_.weight_bytes(),
               tasks_.size() > 1 || tasks_[0].steps.size() > 1}) {
  progress_.set_state(proto::Progress::WAITING);
  progress_.set_device_class(setting_.target.key());
  progress_.set_threads(setting_.threads);
  progress_.set_on_gpu(setting_.target.isa->gpu());
}

Job::~Job() {
  while (!outstanding_.empty()) Return(std::string(outstanding_.begin()->first));
  demands_.clear();
  tuner_.Sweep();
}

StatusOr<std::unique_ptr<Job>> Job::Create(const proto::JobRequest& request, Log& log,
                                           Tuner& tuner) {
  HONE_ASSIGN_OR_RETURN(Program program, CheckJobRequest(request));
  HONE_ASSIGN_OR_RETURN(Setting setting, FromProto(request.setting()));
  std::unique_ptr<Job> job(new Job(std::move(program), std::move(setting), request, log, tuner));
  HONE_RETURN_IF_ERROR(log.AddDeviceClass(request.setting().device_class()));
  HONE_ASSIGN_OR_RETURN(const Log::JobTotals own, log.TotalsOf(request.id()));
  job->budget_.Resume(own.trials, own.seconds);
  job->progress_.set_failed_trials(own.failed_trials);
  int known = 0;
  for (const Task& task : job->tasks_) {
    // Reading a byte takes about as long as this many operations.
    constexpr double kFlopsPerByte = 8;
    HONE_RETURN_IF_ERROR(log.AddTask(task.key));
    HONE_ASSIGN_OR_RETURN(std::shared_ptr<TaskState> state,
                          RecallTask(log, tuner, task, job->setting_));
    known += state->search().trials();
    job->demands_.push_back(
        {std::move(state), static_cast<int>(task.steps.size()),
         task.key.flops() + kFlopsPerByte * static_cast<double>(TensorBytes(task.workload))});
  }
  job->progress_.set_earlier_trials(std::max(0, known - own.trials));
  return job;
}

int Job::UnvisitedTasks() const {
  return static_cast<int>(
      std::ranges::count_if(demands_, [](const Demand& each) { return each.task->unvisited(); }));
}

proto::Lease Job::NewLease(double seconds_left) const {
  proto::Lease lease;
  lease.set_id(NewId());
  *lease.mutable_setting() = ToProto(setting_);
  lease.set_seconds_left(seconds_left);
  return lease;
}

proto::Lease Job::LeaseBatch(Tuner::Proposal proposal, int size, double now) {
  budget_.BeginLease(now, size);
  proto::Lease lease = NewLease(budget_.SearchSecondsLeft(now, EstimatedSeconds(demands_)));
  proto::Lease::Trials* work = lease.mutable_trials();
  *work->mutable_workload() = tasks_[proposal.demand].key.workload();
  work->set_default_schedule(demands_[proposal.demand].task->search().DefaultSchedule());
  work->set_holder(proposal.challenge.holder.schedule);
  work->mutable_candidates()->Assign(proposal.challenge.candidates.begin(),
                                     proposal.challenge.candidates.end());
  outstanding_[lease.id()] = {std::move(proposal), size, now};
  return lease;
}

Status Job::BeginClosing(double now) {
  const double searched = budget_.Elapsed(now);
  const double model_seconds = EstimatedSeconds(demands_);
  double late_cut = 0;
  for (const auto& [elapsed, cut] : cuts_) late_cut += elapsed > 0.75 * searched ? cut : 0;
  const auto barely_begun = [](const Demand& each) {
    return each.task->search().trials() < kBatchSize && each.task->Promise() > 0;
  };
  progress_.set_still_improving(std::ranges::any_of(demands_, barely_begun) ||
                                late_cut > 0.01 * model_seconds);
  if (searched > 0) progress_.set_trials_per_second(budget_.trials() / searched);
  if (std::ranges::none_of(demands_,
                           [](const Demand& each) { return each.task->holder().seconds > 0; })) {
    return Failure("no schedule could be measured: each trial failed, or its workers were lost");
  }
  const int count = budget_.Finalists(model_seconds);
  if (count == 0) {
    End(proto::Progress::FINISHED);
    return OkStatus();
  }
  HONE_ASSIGN_OR_RETURN(const ModelChoice earlier, ChooseSchedules(log_, program_, tasks_, setting_,
                                                                   progress_.device_class()));
  std::vector<ChainChoice> chains = ChainChoices(program_, setting_);
  Lineup defaults = {{}, ChainsAt(chains, 0)};
  Lineup incumbent = {{}, earlier.chains.value_or(defaults.chains)};
  std::vector<Lineup> finalists(count);
  for (int place = 0; place < count; ++place) finalists[place].chains = ChainsAt(chains, place);
  for (size_t index = 0; index < tasks_.size(); ++index) {
    TaskState& task = *demands_[index].task;
    const std::string& first = defaults.schedules.emplace_back(task.search().DefaultSchedule());
    incumbent.schedules.push_back(earlier.schedules[index].source == Choice::Source::kPlan
                                      ? ToString(earlier.schedules[index].schedule)
                                      : first);
    const std::string holder = task.holder().seconds > 0 ? task.holder().schedule : first;
    std::vector<std::string> own = task.search().RunnersUp(holder, count - 1);
    own.insert(own.begin(), holder);
    own.resize(count, holder);
    for (int place = 0; place < count; ++place) finalists[place].schedules.push_back(own[place]);
  }
  closing_.emplace(program_, tasks_, std::move(chains), std::move(defaults), std::move(finalists),
                   std::move(incumbent));
  progress_.set_state(proto::Progress::CLOSING);
  return OkStatus();
}

std::optional<proto::Lease> Job::NextLease(double now) {
  if (ended()) return std::nullopt;
  if (!closing_) {
    progress_.set_state(proto::Progress::SEARCHING);
    const int size = budget_.NextBatchSize(now, UnvisitedTasks(), EstimatedSeconds(demands_));
    if (size > 0) {
      if (std::optional<Tuner::Proposal> proposal = tuner_.Propose(demands_, size))
        return LeaseBatch(*std::move(proposal), size, now);
      // Another job's batch of a shared task may yet open it up again.
      if (std::ranges::any_of(demands_,
                              [](const Demand& each) { return each.task->in_flight() > 0; }))
        return std::nullopt;
    }
    if (!outstanding_.empty()) return std::nullopt;
    if (const Status status = BeginClosing(now); !status.ok())
      End(proto::Progress::FAILED, Message(status));
  }
  if (!closing_ || !outstanding_.empty()) return std::nullopt;
  budget_.BeginLease(now, 0);
  proto::Lease lease = NewLease(
      budget_.ClosingSecondsLeft(now, EstimatedSeconds(demands_), !closing_->choosing_finalists()));
  *lease.mutable_models() = closing_->NextWork();
  lease.mutable_models()->set_seconds(budget_.TimingSeconds());
  outstanding_[lease.id()] = {};
  return lease;
}

proto::Batch Job::NewBatch(const std::string& id, const Tuner::Proposal& proposal,
                           double now) const {
  proto::Batch batch;
  batch.set_id(id);
  batch.set_job(id_);
  batch.set_task(tasks_[proposal.demand].key.id());
  batch.set_device_class(progress_.device_class());
  batch.set_created(now);
  batch.set_job_seconds(budget_.Elapsed(now));
  batch.mutable_provenance()->set_generator_version(kGeneratorVersion);
  batch.mutable_holder()->set_schedule(proposal.challenge.holder.schedule);
  batch.set_holder_gain(proposal.challenge.holder.gain);
  return batch;
}

Status Job::Commit(const Tuner::Proposal& proposal, const proto::Batch& batch,
                   const std::vector<proto::Record>& records) {
  HONE_RETURN_IF_ERROR(log_.AddBatch(batch, records));
  ObserveBatch(demands_[proposal.demand].task->search(), batch);
  budget_.CountTrials(batch.trials_size());
  const auto failed =
      static_cast<int>(batch.trials_size() - std::ranges::count_if(batch.trials(), WasTimed));
  progress_.set_failed_trials(progress_.failed_trials() + failed);
  return OkStatus();
}

Status Job::AcceptBatch(const Outstanding& lease, const proto::LeaseResult& result,
                        const std::string& host, double now) {
  HONE_CHECK(lease.batch.has_value());
  const auto& [index, challenge] = *lease.batch;
  TaskState& task = *demands_[index].task;
  proto::Batch batch = NewBatch(result.lease(), *lease.batch, now);
  batch.set_worker(host);
  *batch.mutable_provenance() = result.provenance();
  *batch.mutable_holder() = result.holder();
  if (result.has_duel()) *batch.mutable_duel() = result.duel();
  // A schedule is a trial once. The holder and a returning challenger count again only if they
  // fail.
  const auto add = [&](const proto::Measurement& each) {
    if (!task.search().Tried(each.schedule()) || !WasTimed(each)) *batch.add_trials() = each;
  };
  add(result.holder());
  std::ranges::for_each(result.trials(), add);

  const Holder before = task.holder();
  const Holder winner = Winner(task.Succeeds(challenge) ? before : challenge.holder, result);
  std::vector<proto::Record> records;
  if (task.Succeeds(challenge) && winner.seconds > 0 &&
      (before.seconds == 0 || winner.schedule != before.schedule)) {
    proto::Record& record = records.emplace_back();
    record.set_id(batch.id());
    *record.mutable_task() = tasks_[index].key;
    record.set_device_class(batch.device_class());
    record.set_schedule(winner.schedule);
    record.set_gain(winner.gain);
    record.set_seconds(winner.seconds);
    record.set_generator_version(kGeneratorVersion);
    record.set_created(now);
  }
  HONE_RETURN_IF_ERROR(Commit(*lease.batch, batch, records));
  task.Finish(challenge, winner);
  budget_.NoteSpeed(now - lease.issued, result.trials_size() + 1);
  if (!records.empty()) {
    cuts_.emplace_back(budget_.Elapsed(now),
                       demands_[index].layers * winner.seconds * (winner.gain / before.gain - 1));
  }
  // A crash now and then costs a trial. When nothing works, the fault lies elsewhere.
  constexpr int kHopelessTrials = 16;
  if (progress_.failed_trials() >= kHopelessTrials &&
      progress_.failed_trials() == budget_.trials() && !WasTimed(result.holder())) {
    End(proto::Progress::FAILED,
        fmt::format("every trial has failed; the last was {}: {}",
                    proto::Outcome_Name(result.holder().outcome()), result.holder().reason()));
  }
  return OkStatus();
}

Status Job::AcceptModels(const proto::LeaseResult& result, double now) {
  HONE_CHECK(closing_.has_value());
  Closing& closing = *closing_;
  const StatusOr<std::optional<Closing::Outcome>> accepted = closing.Accept(result);
  if (!accepted.ok()) End(proto::Progress::FAILED, Message(accepted.status()));
  const std::optional<Closing::Outcome> outcome = accepted.value_or(std::nullopt);
  if (!outcome) return OkStatus();
  proto::Plan plan;
  plan.set_id(result.lease());
  plan.set_model(ModelFingerprint(program_));
  plan.set_device_class(progress_.device_class());
  plan.set_threads(setting_.threads);
  plan.set_created(now);
  *plan.mutable_default_seconds() = outcome->default_times.total().seconds();
  *plan.mutable_tuned_seconds() = outcome->winner_times.total().seconds();
  *plan.mutable_chains() = ToProto(outcome->winner.chains);
  for (size_t index = 0; index < tasks_.size(); ++index) {
    const Holder& holder = demands_[index].task->holder();
    if (holder.seconds == 0) continue;  // Never measured, so not tuned.
    proto::Plan::Choice* choice = plan.add_choices();
    choice->set_task(tasks_[index].key.id());
    choice->set_schedule(outcome->winner.schedules[index]);
    bool changed = choice->schedule() != demands_[index].task->search().DefaultSchedule();
    double tuned = closing.LayerSeconds(index, outcome->winner_times);
    double untuned = closing.LayerSeconds(index, outcome->default_times);
    if (tuned == 0) {
      // Of the trials, only the holder's and the default's are known to compare.
      changed = changed && choice->schedule() == holder.schedule;
      untuned = holder.seconds * holder.gain;
      tuned = changed ? holder.seconds : untuned;
    }
    choice->set_seconds(tuned);
    choice->set_gain(changed ? untuned / tuned : 1);
  }
  HONE_RETURN_IF_ERROR(log_.AddPlan(plan));
  progress_.set_default_ms(1e3 * Median(plan.default_seconds()));
  progress_.set_tuned_ms(progress_.default_ms() /
                         JudgeDuel(plan.default_seconds(), plan.tuned_seconds()).speedup);
  End(proto::Progress::FINISHED);
  return OkStatus();
}

StatusOr<std::optional<double>> Job::Accept(const proto::LeaseResult& result,
                                            const proto::WorkerInfo& worker, double now) {
  const Outstanding lease = outstanding_.at(result.lease());
  HONE_RETURN_IF_ERROR(lease.batch ? AcceptBatch(lease, result, worker.host(), now)
                                   : AcceptModels(result, now));
  outstanding_.erase(result.lease());
  budget_.EndLease(lease.planned_trials, now);
  if (!lease.batch || !WasTimed(result.holder()) || result.throttled()) return std::nullopt;
  return demands_[lease.batch->demand].task->ComparePace(
      worker.id(), Median(result.holder().seconds()) * lease.batch->challenge.holder.gain);
}

void Job::Return(const std::string& lease) {
  Outstanding returned = std::move(outstanding_.extract(lease).mapped());
  budget_.EndLease(returned.planned_trials, std::nullopt);
  if (returned.batch)
    demands_[returned.batch->demand].task->Return(std::move(returned.batch->challenge));
}

void Job::Lose(const std::string& lease, double now) {
  const Outstanding lost = std::move(outstanding_.extract(lease).mapped());
  budget_.EndLease(lost.planned_trials, std::nullopt);
  if (!lost.batch) {
    // The tasks' records stand without a plan, and a board may lack the memory for a whole model.
    constexpr int kMostLostClosings = 3;
    if (++lost_closings_ < kMostLostClosings) return;
    progress_.set_note(
        "workers kept vanishing while they ran the whole model, so there is no plan");
    End(proto::Progress::FINISHED);
    return;
  }
  const std::optional<std::string> culprit =
      demands_[lost.batch->demand].task->Lose(lost.batch->challenge);
  if (!culprit) return;
  proto::Batch batch = NewBatch(lease, *lost.batch, now);
  proto::Measurement* trial = batch.add_trials();
  trial->set_schedule(*culprit);
  trial->set_outcome(proto::LOST_WORKERS);
  trial->set_reason("workers vanished while they held it");
  // If this is not stored, a later job finds it out again.
  Commit(*lost.batch, batch, {}).IgnoreError();
}

void Job::End(proto::Progress::State state, const std::string& error) {
  if (ended()) return;
  progress_.set_state(state);
  if (!error.empty()) progress_.set_error(error);
}

proto::Progress Job::Progress(double now) const {
  proto::Progress progress = progress_;
  progress.set_elapsed_seconds(budget_.Elapsed(now));
  progress.set_trials(budget_.trials());
  progress.set_workers(ended() ? 0 : static_cast<int>(outstanding_.size()));
  if (progress.trials_per_second() == 0 && progress.elapsed_seconds() > 0) {
    progress.set_trials_per_second(budget_.trials() / progress.elapsed_seconds());
  }
  progress.set_estimated_ms(1e3 * EstimatedSeconds(demands_));
  for (size_t index = 0; index < tasks_.size(); ++index) {
    const Task& task = tasks_[index];
    const Holder& holder = demands_[index].task->holder();
    proto::Progress::Task* row = progress.add_tasks();
    row->set_id(task.key.id());
    row->set_spec(task.spec);
    row->set_layers(demands_[index].layers);
    row->set_trials(demands_[index].task->search().trials());
    if (holder.seconds == 0) continue;
    row->set_schedule(holder.schedule);
    row->set_ms(1e3 * holder.seconds);
    row->set_gflops(Gflops(task.key.flops(), holder.seconds));
    row->set_gain(holder.gain);
  }
  return progress;
}

}  // namespace hone
