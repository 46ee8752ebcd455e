// Stands in for hardware: its times are the analytic cost, bent in ways that a search must learn.
#pragma once

#include <set>

#include "compiler/templates/templates.h"
#include "proto/service.pb.h"

namespace hone {

class SyntheticDevice {
 public:
  static Setting OwnSetting();
  // A worker on a machine of its own.
  static proto::WorkerInfo Info(const std::string& name);
  static double Seconds(const Workload& workload, const Setting& setting, const Schedule& schedule);

  proto::LeaseResult Execute(const proto::Lease& lease) const;

  double slowness = 1;
  // How much slower than their layers' sum all variants of a model but the first are.
  double whole_model_penalty = 1;
  // The time of steps in a chain, over their time apart.
  double chain_factor = 1;
  // Schedules that give a wrong answer.
  std::set<std::string> wrong;
};

}  // namespace hone
