#include "server/job.h"

#include <algorithm>
#include <cmath>

#include "base/ids.h"
#include "base/numbers.h"
#include "compiler/wire/wire.h"
#include "server/lookup.h"
#include "tuner/duel.h"

namespace hone {
namespace {

bool WasTimed(const proto::Measurement& measurement) { return Median(measurement.seconds()) > 0; }

// Who holds the task after a batch.
Holder Succeed(const Holder& before, const proto::LeaseResult& result) {
  const proto::Duel& duel = result.duel();
  const Verdict verdict = JudgeDuel(duel.holder_seconds(), duel.challenger_seconds());
  if (verdict.challenger_wins) {
    return {ParseSchedule(duel.challenger()).value(), before.gain * verdict.speedup,
            Median(duel.challenger_seconds())};
  }
  if (WasTimed(result.holder())) {
    return {before.schedule, before.gain,
            before.seconds > 0 ? before.seconds : Median(result.holder().seconds())};
  }
  // A holder that has worked before may have been killed from outside, and keeps its place. One
  // that is wrong, or has never worked, yields to the fastest that works.
  if (before.seconds > 0 && result.holder().outcome() != proto::WRONG_ANSWER) return before;
  Holder after = {before.schedule, before.gain, 0};
  for (const proto::Measurement& trial : result.trials()) {
    const double seconds = Median(trial.seconds());
    if (seconds > 0 && (after.seconds == 0 || seconds < after.seconds)) {
      after = {ParseSchedule(trial.schedule()).value(), before.gain, seconds};
    }
  }
  return after;
}

}  // namespace

Job::Job(Program program, Setting setting, const proto::JobRequest& request, Log& log)
    : id_(NewId()),
      program_(std::move(program)),
      setting_(std::move(setting)),
      tasks_(ExtractTasks(program_, setting_)),
      log_(log),
      budget_(request.time_budget_seconds(), request.max_trials(),
              {static_cast<int>(tasks_.size()), program_.weight_bytes(),
               tasks_.size() > 1 || (tasks_.size() == 1 && tasks_[0].steps.size() > 1)}) {
  progress_.set_state(proto::Progress::WAITING);
  progress_.set_device_class(setting_.target.key());
  progress_.set_threads(setting_.threads);
  progress_.set_time_budget_seconds(budget_.seconds());
}

StatusOr<std::unique_ptr<Job>> Job::Create(const proto::JobRequest& request, Log& log) {
  HONE_ASSIGN_OR_RETURN(Program program, FromProto(request.program()));
  HONE_ASSIGN_OR_RETURN(Setting setting, FromProto(request.setting()));
  if (!std::isfinite(request.time_budget_seconds()) || request.time_budget_seconds() < 0 ||
      request.max_trials() < 0) {
    return BadInput("a budget must not be negative");
  }
  std::unique_ptr<Job> job(new Job(std::move(program), std::move(setting), request, log));
  if (job->tasks_.empty()) return BadInput("the model has no conv or dense layer to tune");
  HONE_RETURN_IF_ERROR(log.AddDeviceClass(request.setting().device_class()));
  for (const Task& task : job->tasks_) {
    HONE_RETURN_IF_ERROR(log.AddTask(task.key));
    HONE_RETURN_IF_ERROR(job->Recall(
        job->tuner_.AddTask(task.workload, job->setting_, static_cast<int>(task.steps.size()))));
  }
  HONE_RETURN_IF_ERROR(job->LearnFromOtherTasks());
  return job;
}

void Job::Observe(int task, const proto::Batch& batch) {
  for (const proto::Measurement& trial : batch.trials()) {
    const StatusOr<Schedule> schedule = ParseSchedule(trial.schedule());
    if (!schedule.ok()) continue;
    std::optional<double> speed;
    if (WasTimed(trial) && WasTimed(batch.holder())) {
      speed = batch.holder_gain() * Median(batch.holder().seconds()) / Median(trial.seconds());
    }
    tuner_.search(task).Observe(*schedule, speed);
  }
}

Status Job::Recall(int task) {
  const proto::Task& key = tasks_[task].key;
  HONE_ASSIGN_OR_RETURN(const std::vector<proto::Batch> batches,
                        log_.BatchesFor(key.id(), device_class()));
  for (const proto::Batch& batch : batches) {
    if (batch.provenance().generator_version() == kGeneratorVersion) Observe(task, batch);
  }
  progress_.set_earlier_trials(progress_.earlier_trials() + tuner_.search(task).trials());

  HONE_ASSIGN_OR_RETURN(const Choice choice, ChooseRecord(log_, tasks_[task], setting_));
  if (choice.source == Choice::Source::kRecord && choice.record) {
    tuner_.SetHolder(task, {choice.schedule, choice.record->gain(), choice.record->seconds()});
  } else {
    tuner_.search(task).Suggest(choice.schedule);
  }
  // Another class's best is a good first guess.
  HONE_ASSIGN_OR_RETURN(const std::vector<proto::Record> records, log_.RecordsFor(key.identity()));
  const auto foreign = std::ranges::find_if(
      records, [&](const auto& each) { return each.device_class() != device_class(); });
  if (foreign != records.end())
    tuner_.search(task).Suggest(ParseSchedule(foreign->schedule()).value_or(Schedule()));
  return OkStatus();
}

Status Job::LearnFromOtherTasks() {
  constexpr int kMostTasks = 64;
  HONE_ASSIGN_OR_RETURN(const std::vector<std::string> recent,
                        log_.RecentTasks(device_class(), kMostTasks));
  for (const std::string& id : recent) {
    if (std::ranges::any_of(tasks_, [&](const Task& own) { return own.key.id() == id; })) continue;
    HONE_ASSIGN_OR_RETURN(const proto::Task key, log_.FindTask(id));
    const StatusOr<Workload> workload = FromProto(key.workload());
    if (!workload.ok() || workload->conv() == nullptr || key.threads() < 1) continue;
    const int task =
        tuner_.AddTask(*workload, {setting_.target, key.threads(), key.cold_weights()}, 0);
    HONE_ASSIGN_OR_RETURN(const std::vector<proto::Batch> batches,
                          log_.BatchesFor(id, device_class()));
    for (const proto::Batch& batch : batches) Observe(task, batch);
  }
  return OkStatus();
}

proto::Lease Job::NewLease(double seconds_left) const {
  proto::Lease lease;
  lease.set_id(NewId());
  *lease.mutable_setting() = ToProto(setting_);
  lease.set_seconds_left(seconds_left);
  return lease;
}

std::optional<proto::Lease> Job::NextBatch(double now) {
  const double model_seconds = tuner_.EstimatedSeconds();
  const int size = budget_.NextBatchSize(now, tuner_.untimed_tasks(), model_seconds);
  const std::optional<Tuner::Proposal> proposal = size > 0 ? tuner_.Propose(size) : std::nullopt;
  if (!proposal) return std::nullopt;
  budget_.BeginLease(now, size);
  proto::Lease lease = NewLease(budget_.SearchSecondsLeft(now, model_seconds));
  proto::Lease::Trials* work = lease.mutable_trials();
  *work->mutable_workload() = tasks_[proposal->task].key.workload();
  work->set_default_schedule(ToString(tuner_.search(proposal->task).default_schedule()));
  work->set_holder(ToString(tuner_.holder(proposal->task).schedule));
  for (const Schedule& candidate : proposal->candidates) work->add_candidates(ToString(candidate));
  outstanding_[lease.id()] = {
      proposal->task, {work->candidates().begin(), work->candidates().end()}, size, now};
  return lease;
}

Status Job::BeginClosing(double now) {
  const double searched = budget_.Elapsed(now);
  double late_cut = 0;
  for (const auto& [elapsed, cut] : cuts_) late_cut += elapsed > 0.75 * searched ? cut : 0;
  progress_.set_still_improving(tuner_.untimed_tasks() > 0 ||
                                late_cut > 0.01 * tuner_.EstimatedSeconds());
  if (searched > 0) progress_.set_trials_per_second(budget_.trials() / searched);

  const int count = budget_.Finalists(tuner_.EstimatedSeconds());
  if (count == 0) {
    End(proto::Progress::FINISHED, now);
    return OkStatus();
  }
  HONE_ASSIGN_OR_RETURN(const std::vector<Choice> earlier,
                        ChooseSchedules(log_, ModelFingerprint(program_), tasks_, setting_));
  Lineup defaults;
  Lineup incumbent;
  std::vector<Lineup> finalists(count);
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    const Search& search = tuner_.search(task);
    const Schedule& holder = tuner_.holder(task).schedule;
    defaults.push_back(search.default_schedule());
    incumbent.push_back(earlier[task].source == Choice::Source::kPlan ? earlier[task].schedule
                                                                      : defaults.back());
    std::vector<Schedule> own = search.RunnersUp(holder, count - 1);
    own.insert(own.begin(), holder);
    own.resize(count, holder);
    for (int place = 0; place < count; ++place) finalists[place].push_back(own[place]);
  }
  closing_.emplace(program_, tasks_, std::move(defaults), std::move(finalists),
                   std::move(incumbent));
  progress_.set_state(proto::Progress::CLOSING);
  return OkStatus();
}

std::optional<proto::Lease> Job::NextLease(double now) {
  if (ended()) return std::nullopt;
  if (!closing_) {
    progress_.set_state(proto::Progress::SEARCHING);
    if (std::optional<proto::Lease> lease = NextBatch(now)) return lease;
    if (outstanding_.empty()) FailIf(BeginClosing(now), now);
  }
  if (!closing_ || !outstanding_.empty()) return std::nullopt;
  budget_.BeginLease(now, 0);
  proto::Lease lease = NewLease(
      budget_.ClosingSecondsLeft(now, tuner_.EstimatedSeconds(), !closing_->choosing_finalists()));
  *lease.mutable_models() = closing_->NextWork();
  lease.mutable_models()->set_seconds(budget_.TimingSeconds());
  outstanding_[lease.id()] = {};
  return lease;
}

Status Job::AcceptBatch(const Outstanding& lease, const proto::LeaseResult& result, double now) {
  const Task& task = tasks_[lease.task];
  const Holder before = tuner_.holder(lease.task);
  const auto was_leased = [&](const std::string& schedule) {
    return std::ranges::count(lease.candidates, schedule) > 0;
  };
  if (result.holder().schedule() != ToString(before.schedule) ||
      !std::ranges::all_of(result.trials(), was_leased, &proto::Measurement::schedule) ||
      (result.has_duel() && !was_leased(result.duel().challenger()))) {
    return Failure("a worker's result does not fit its lease");
  }
  proto::Batch batch;
  batch.set_id(result.lease());
  batch.set_job(id_);
  batch.set_task(task.key.id());
  batch.set_device_class(device_class());
  batch.set_created(now);
  *batch.mutable_provenance() = result.provenance();
  *batch.mutable_holder() = result.holder();
  batch.set_holder_gain(before.gain);
  // The holder's own measurement is a trial the first time, and whenever it fails.
  if (!tuner_.search(lease.task).Tried(before.schedule) || !WasTimed(result.holder()))
    *batch.add_trials() = result.holder();
  batch.mutable_trials()->MergeFrom(result.trials());
  if (result.has_duel()) *batch.mutable_duel() = result.duel();

  const Holder after = Succeed(before, result);
  std::vector<proto::Record> records;
  if (after.seconds > 0 && (before.seconds == 0 || after.schedule != before.schedule)) {
    proto::Record& record = records.emplace_back();
    record.set_id(batch.id());
    *record.mutable_task() = task.key;
    record.set_device_class(device_class());
    record.set_schedule(ToString(after.schedule));
    record.set_gain(after.gain);
    record.set_seconds(after.seconds);
    record.set_generator_version(result.provenance().generator_version());
    record.set_created(now);
  }
  HONE_RETURN_IF_ERROR(log_.AddBatch(batch, records));

  Observe(lease.task, batch);
  tuner_.SetHolder(lease.task, after);
  tuner_.Finish(lease.task);
  budget_.EndBatch(now - lease.issued, lease.planned_trials, batch.trials_size(),
                   result.trials_size() + 1);
  const auto failed =
      static_cast<int>(batch.trials_size() - std::ranges::count_if(batch.trials(), WasTimed));
  progress_.set_failed_trials(progress_.failed_trials() + failed);
  cuts_.emplace_back(budget_.Elapsed(now), static_cast<double>(task.steps.size()) * after.seconds *
                                               (after.gain / before.gain - 1));
  // A crash now and then costs a trial. When nothing works, the fault lies elsewhere.
  constexpr int kHopelessTrials = 16;
  if (progress_.failed_trials() >= kHopelessTrials &&
      progress_.failed_trials() == budget_.trials()) {
    return Failure("every trial has failed; the last was {}: {}",
                   proto::Outcome_Name(result.holder().outcome()), result.holder().reason());
  }
  return OkStatus();
}

Status Job::AcceptModels(const proto::LeaseResult& result, double now) {
  HONE_CHECK(closing_.has_value());
  HONE_ASSIGN_OR_RETURN(const std::optional<Closing::Outcome> outcome, closing_->Accept(result));
  if (!outcome) return OkStatus();
  proto::Plan plan;
  plan.set_id(result.lease());
  plan.set_model(ModelFingerprint(program_));
  plan.set_device_class(device_class());
  plan.set_threads(setting_.threads);
  plan.set_created(now);
  *plan.mutable_default_seconds() = outcome->default_times.seconds();
  *plan.mutable_tuned_seconds() = outcome->winner_times.seconds();
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    if (tuner_.holder(task).seconds == 0) continue;  // Never measured, so not tuned.
    proto::Plan::Choice* choice = plan.add_choices();
    choice->set_task(tasks_[task].key.id());
    choice->set_schedule(ToString(outcome->winner[task]));
  }
  HONE_RETURN_IF_ERROR(log_.AddPlan(plan));
  progress_.set_default_ms(1e3 * Median(plan.default_seconds()));
  progress_.set_tuned_ms(progress_.default_ms() /
                         JudgeDuel(plan.default_seconds(), plan.tuned_seconds()).speedup);
  End(proto::Progress::FINISHED, now);
  return OkStatus();
}

void Job::Accept(const proto::LeaseResult& result, double now) {
  const auto lease = outstanding_.extract(result.lease());
  if (!lease || ended()) return;
  if (!result.error().empty()) {
    FailIf(Failure("{}", result.error()), now);
  } else {
    FailIf(closing_ ? AcceptModels(result, now) : AcceptBatch(lease.mapped(), result, now), now);
  }
}

void Job::FailIf(const Status& status, double now) {
  if (status.ok()) return;
  progress_.set_error(Message(status));
  End(proto::Progress::FAILED, now);
}

void Job::End(proto::Progress::State state, double now) {
  if (ended()) return;
  progress_.set_elapsed_seconds(budget_.Elapsed(now));
  progress_.set_state(state);
}

proto::Progress Job::Progress(double now) const {
  proto::Progress progress = progress_;
  if (!ended()) progress.set_elapsed_seconds(budget_.Elapsed(now));
  progress.set_trials(budget_.trials());
  if (progress.trials_per_second() == 0 && progress.elapsed_seconds() > 0) {
    progress.set_trials_per_second(budget_.trials() / progress.elapsed_seconds());
  }
  progress.set_estimated_ms(1e3 * tuner_.EstimatedSeconds());
  for (int index = 0; index < std::ssize(tasks_); ++index) {
    const Task& task = tasks_[index];
    const Holder& holder = tuner_.holder(index);
    proto::Progress::Task* row = progress.add_tasks();
    row->set_id(task.key.id());
    row->set_spec(task.spec);
    row->set_layers(static_cast<int>(task.steps.size()));
    row->set_trials(tuner_.search(index).trials());
    if (holder.seconds == 0) continue;
    row->set_schedule(ToString(holder.schedule));
    row->set_ms(1e3 * holder.seconds);
    row->set_gflops(Gflops(task.key.flops(), holder.seconds));
    row->set_gain(holder.gain);
  }
  return progress;
}

}  // namespace hone
