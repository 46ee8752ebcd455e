// How a job's time and trials are divided between the search and its closing.
#pragma once

#include <cstdint>
#include <optional>

namespace hone {

class Budget {
 public:
  struct ModelSize {
    int tasks;
    int64_t weight_bytes;
    // A single conv has no whole model to close with.
    bool has_closing;
  };

  // A limit of 0 is none.
  Budget(double seconds, int trials, ModelSize model)
      : seconds_(seconds), max_trials_(trials), model_(model) {}

  // After a restart.
  void Resume(int trials, double seconds);

  // The clock runs while the job holds a lease, so waiting for workers or for other jobs is free.
  void BeginLease(double now, int planned_trials);
  // Without `now` the lease gave nothing, and the clock goes back to the last result.
  void EndLease(int planned_trials, std::optional<double> now);
  void CountTrials(int trials) { trials_ += trials; }
  // `built` counts the holder too.
  void NoteSpeed(double lease_seconds, int built);

  double Elapsed(double now) const { return spent_ + (leases_ > 0 ? now - counted_until_ : 0); }
  int trials() const { return trials_; }

  // How many trials the next batch may have. 0 once the search must stop.
  int NextBatchSize(double now, int untimed_tasks, double model_seconds) const;
  // For a lease of the search. 0 is no limit.
  double SearchSecondsLeft(double now, double model_seconds) const;

  // How many finalists of each task to try inside the model. 0 if not even the duel fits.
  int Finalists(double model_seconds) const;
  // For a lease of the closing, which leaves time for the duel unless it is the duel.
  double ClosingSecondsLeft(double now, double model_seconds, bool duel) const;
  // How long a lease of the closing spends on timing.
  double TimingSeconds() const;

 private:
  double ModelsSeconds(int variants, double model_seconds) const;
  double ClosingSeconds(int finalists, double model_seconds) const;
  double SecondsPerTrial() const;

  double seconds_;
  int max_trials_;
  ModelSize model_;
  double spent_ = 0;
  double counted_until_ = 0;
  int leases_ = 0;
  int trials_ = 0;
  int trials_under_way_ = 0;
  double batch_seconds_ = 0;
  int built_ = 0;
};

}  // namespace hone
