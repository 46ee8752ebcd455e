#include "compiler/templates/templates.h"

#include "compiler/templates/template.h"

namespace hone {
namespace {

std::vector<Template> Applicable(const Workload& workload) {
  std::vector<Template> all = {DirectTemplate(),      WinogradTemplate(),    SlidingTemplate(),
                               ElementwiseTemplate(), RearrangeTemplate(),   ReductionTemplate(),
                               RankingTemplate(),     SuppressionTemplate(), CompactionTemplate(),
                               ScatterTemplate()};
  std::erase_if(all, [&](const Template& each) {
    return workload.stages.size() != 1 || !each.applies(workload);
  });
  return all;
}

StatusOr<Template> Find(const Workload& workload, const Schedule& schedule) {
  for (const Template& each : Applicable(workload)) {
    if (schedule.algorithm == each.name) return each;
  }
  return BadInput("no template '{}' applies to {}", schedule.algorithm, Identity(workload));
}

std::vector<Candidate> Collect(const Workload& workload, const Setting& setting, bool only_best) {
  std::vector<Candidate> all;
  for (const Template& each : Applicable(workload)) {
    std::ranges::move(each.space(workload, setting, only_best), std::back_inserter(all));
  }
  HONE_CHECK(!all.empty());
  return all;
}

}  // namespace

int64_t LongestWeightCycle(const Target& target) {
  return std::min(4 * target.caches.last_level, int64_t{1} << 30);
}

Setting MakeSetting(const Target& target, int threads, int64_t weight_bytes,
                    std::optional<bool> cold) {
  const int64_t longest = LongestWeightCycle(target);
  if (cold) return {target, threads, *cold, *cold ? longest : 0};
  // Activations need room too, and Winograd's weights are larger than the model's.
  const bool too_many = 2 * weight_bytes > target.caches.last_level;
  return {target, threads, too_many, std::min(too_many ? 2 * weight_bytes : weight_bytes, longest)};
}

std::vector<Candidate> Space(const Workload& workload, const Setting& setting) {
  return Collect(workload, setting, /*only_best=*/false);
}

Schedule DefaultSchedule(const Workload& workload, const Setting& setting) {
  return std::ranges::min(Collect(workload, setting, /*only_best=*/true), std::less(),
                          [](const Candidate& each) { return each.cost.total(); })
      .schedule;
}

StatusOr<Cost> Estimate(const Workload& workload, const Setting& setting,
                        const Schedule& schedule) {
  HONE_ASSIGN_OR_RETURN(const Template found, Find(workload, schedule));
  return found.estimate(workload, setting, schedule);
}

StatusOr<Implementation> Generate(const Workload& workload, const Setting& setting,
                                  const Schedule& schedule) {
  HONE_ASSIGN_OR_RETURN(const Template found, Find(workload, schedule));
  return found.generate(workload, setting, schedule);
}

}  // namespace hone
