#include "bench/farm/synthetic_device.h"

#include <numeric>

#include "compiler/wire/wire.h"

namespace hone {

Setting SyntheticDevice::OwnSetting() {
  return {{FindInstructionSet("x86-64-v4"), "synthetic"}, 2};
}

proto::WorkerInfo SyntheticDevice::Info(const std::string& name) {
  proto::WorkerInfo info;
  info.set_id(name);
  info.set_host(name);
  info.set_machine(name);
  info.set_build_machine(name);
  info.set_key("synthetic");
  *info.mutable_device_class() = ToProto(OwnSetting().target);
  info.set_threads(OwnSetting().threads);
  info.set_generator_version(kGeneratorVersion);
  return info;
}

double SyntheticDevice::Seconds(const Workload& workload, const Setting& setting,
                                const Schedule& schedule) {
  double seconds = Estimate(workload, setting, schedule).value().total() / 3e9;
  if (schedule.knobs.contains("prefetch")) seconds *= 1.3;
  if (schedule.algorithm == "winograd") seconds *= 1.2;
  if (schedule.knobs.contains("filter_parts")) seconds *= 1.1;
  return seconds;
}

proto::LeaseResult SyntheticDevice::Execute(const proto::Lease& lease) const {
  constexpr int kRounds = 4;
  const Setting setting = FromProto(lease.setting()).value();
  const auto seconds = [&](const Workload& workload, const std::string& text) {
    return text.empty() ? 1e-6 : slowness * Seconds(workload, setting, ParseSchedule(text).value());
  };
  const auto fill = [&](proto::Measurement* measurement, const std::string& text, double time) {
    measurement->set_schedule(text);
    measurement->set_outcome(wrong.contains(text) ? proto::WRONG_ANSWER : proto::OK);
    if (!wrong.contains(text)) measurement->mutable_seconds()->Resize(kRounds, time);
  };
  proto::LeaseResult result;
  result.set_lease(lease.id());
  result.mutable_provenance()->set_generator_version(kGeneratorVersion);
  if (lease.has_models()) {
    const Program program = FromProto(lease.models().program()).value();
    for (const auto& variant : lease.models().variants()) {
      const double penalty = result.models_size() == 0 ? 1 : whole_model_penalty;
      proto::LeaseResult::Model* model = result.add_models();
      auto& steps = *model->mutable_step_seconds();
      for (int step = 0; step < variant.schedules_size(); ++step)
        steps.Add(seconds(program.steps[step].workload, variant.schedules(step)));
      for (const Chain& chain : FromProto(variant.chains())) {
        for (int step = chain.begin; step < chain.end; ++step) steps[step] *= chain_factor;
      }
      const double total = std::accumulate(steps.begin(), steps.end(), 0.0);
      fill(model->mutable_total(), "", total * penalty);
    }
    return result;
  }
  const Workload workload = FromProto(lease.trials().workload()).value();
  double best = seconds(workload, lease.trials().holder());
  fill(result.mutable_holder(), lease.trials().holder(), best);
  for (const std::string& text : lease.trials().candidates()) {
    const double time = seconds(workload, text);
    fill(result.add_trials(), text, time);
    if (time >= best || wrong.contains(text) || result.holder().outcome() != proto::OK) continue;
    best = time;
    result.mutable_duel()->set_challenger(text);
    *result.mutable_duel()->mutable_holder_seconds() = result.holder().seconds();
    *result.mutable_duel()->mutable_challenger_seconds() = result.trials().rbegin()->seconds();
  }
  return result;
}

}  // namespace hone
