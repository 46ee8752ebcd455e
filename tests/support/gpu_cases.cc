#include "tests/support/gpu_cases.h"

namespace hone {
namespace {

Schedule AnySchedule(Dice& dice, const std::string& family, const Workload& workload,
                     const Setting& setting) {
  std::vector<Candidate> space = Space(workload, setting);
  const bool gemm = family == "gpu_gemm" || family == "gpu_mma";
  if (family == "gpu_direct")
    std::erase_if(space, [&](const Candidate& each) { return each.schedule.algorithm != family; });
  Schedule schedule = gemm ? Schedule{family, {{"async", dice.Between(0, 1)}, {"depth", 32}}}
                           : dice.Pick(space).schedule;
  for (int round = 0; round < 3; ++round) {
    schedule = Wander(dice, schedule,
                      {"rows", "vectors", "columns", "threads", "row_threads", "column_threads",
                       "row_warps", "column_warps", "slices", "depth", "stages", "split"},
                      {0, 1, 1, 2, 2, 2, 3, 4, 4, 5, 8, 16, 64}, workload, setting);
  }
  return schedule;
}

}  // namespace

GpuCase MakeGpuCase(WorkloadMaker& maker, const std::string& family, const Setting& setting,
                    int count, bool int8) {
  Dice& dice = maker.dice();
  const bool dense = family.starts_with("gpu_");
  const bool tidy = dice.OneIn(2);
  GpuCase made = {maker.Make(dense ? (dice.OneIn(3) ? "pointwise" : "direct") : family, tidy), {}};
  Workload& workload = made.workload;
  if (dense && workload.conv()->depthwise())
    return MakeGpuCase(maker, family, setting, count, int8);
  if (workload.stage().windowed() && int8) {
    workload = maker.Quantized(workload);
  } else {
    const auto precision = static_cast<Precision>(dice.Between(family == "gpu_mma" ? 2 : 1, 3));
    if (workload.conv() != nullptr) workload.precision = precision;
    if (precision == Precision::kFp16) maker.Narrow(workload);
  }
  EXPECT_EQ(CheckWorkload(workload), OkStatus());
  while (std::ssize(made.schedules) < (family == "elementwise" ? 1 : count))
    made.schedules.push_back(AnySchedule(dice, family, workload, setting));
  return made;
}

}  // namespace hone
