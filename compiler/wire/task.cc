#include "compiler/wire/task.h"

#include <map>

#include "base/ids.h"
#include "compiler/program/spec.h"
#include "compiler/wire/wire.h"

namespace hone {
namespace {

proto::Task KeyOf(const Workload& workload, const Setting& setting) {
  proto::Task key;
  key.set_identity(Identity(workload));
  key.set_fusion(Fusion(workload));
  key.set_layout(Layout(workload));
  key.set_threads(setting.threads);
  key.set_cold_weights(setting.cold_weights);
  key.set_id(Fingerprint(fmt::format("{}\n{}\n{}\n{}\n{}", key.identity(), key.fusion(),
                                     key.layout(), key.threads(), key.cold_weights())));
  key.set_flops(workload.flops());
  *key.mutable_workload() = ToProto(workload);
  return key;
}

}  // namespace

std::vector<Task> ExtractTasks(const Program& program, const Setting& setting) {
  std::vector<Task> tasks;
  std::map<std::string, size_t> positions;
  for (int step = 0; step < std::ssize(program.steps); ++step) {
    const Workload& workload = program.steps[step].workload;
    if (workload.conv() == nullptr) continue;
    const auto [entry, added] = positions.emplace(WorkloadKey(workload), tasks.size());
    if (added)
      tasks.push_back(
          {workload, {}, KeyOf(workload, setting), WriteConvSpec(workload, setting.cold_weights)});
    tasks[entry->second].steps.push_back(step);
  }
  return tasks;
}

std::string ModelFingerprint(const Program& program) {
  // The messages have no maps, so their bytes are the same every time.
  return Fingerprint(ToProto(program).SerializeAsString());
}

}  // namespace hone
