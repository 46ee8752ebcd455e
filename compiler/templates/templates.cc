#include "compiler/templates/templates.h"

#include "compiler/templates/gpu/conv_access.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

std::vector<Template> Applicable(const Workload& workload, const Target& target) {
  std::vector<Template> all =
      target.isa->gpu()
          ? std::vector{GpuDirectTemplate(), GpuGemmTemplate(), GpuMmaTemplate(),
                        GpuSlidingTemplate(), GpuReductionTemplate()}
          : std::vector{DirectTemplate(),       WinogradTemplate(), PairedTemplate(),
                        NarrowDirectTemplate(), SlidingTemplate(),  RearrangeTemplate(),
                        ReductionTemplate()};
  all.insert(all.begin(), {ElementwiseTemplate(), RankingTemplate(), SuppressionTemplate(),
                           CompactionTemplate(), ScatterTemplate()});
  std::erase_if(all, [&](const Template& each) {
    return workload.stages.size() != 1 || !each.applies(workload);
  });
  return all;
}

StatusOr<Template> Find(const Workload& workload, const Target& target, const Schedule& schedule) {
  HONE_RETURN_IF_ERROR(CheckSupport(workload, target));
  for (const Template& each : Applicable(workload, target)) {
    if (schedule.algorithm == each.name) return each;
  }
  return BadInput("no template '{}' applies to {}", schedule.algorithm, Identity(workload));
}

std::vector<Candidate> Collect(const Workload& workload, const Setting& setting, bool only_best) {
  std::vector<Candidate> all;
  for (const Template& each : Applicable(workload, setting.target)) {
    std::ranges::move(each.space(workload, setting, only_best), std::back_inserter(all));
  }
  HONE_CHECK(!all.empty());
  return all;
}

bool Offers(const InstructionSet& isa, Precision precision) {
  if (precision == Precision::kBf16) return isa.narrow_float == DType::kBfloat16;
  return precision == Precision::kFp32 || isa.gpu() ||
         (precision == Precision::kFp16 && isa.narrow_float == DType::kFloat16);
}

}  // namespace

Status CheckSupport(const Workload& workload, const Target& target) {
  const Precision precision = workload.HasNarrowed() ? Precision::kFp16 : workload.precision;
  if (!Offers(*target.isa, precision)) {
    constexpr std::array kNeeds = {"", "a GPU", "a GPU, or an ARMv8.2 CPU (aarch64+dotprod)",
                                   "a CPU with AVX-512 BF16 (x86-64-v4+vnni+bf16)"};
    return BadInput("--precision {} needs {}, and the target is {}", Name(precision),
                    kNeeds.at(static_cast<size_t>(precision) - 1), target.isa->name);
  }
  if (!target.isa->gpu()) return OkStatus();
  int64_t largest = workload.output.extent_bytes() / SizeOf(workload.output.dtype);
  for (const Operand& input : workload.inputs)
    largest = std::max(largest, input.extent_bytes() / SizeOf(input.dtype));
  if (workload.conv() != nullptr) {
    const WeightMatrix packed(workload, /*filters_as_rows=*/false);
    largest = std::max(largest, packed.bytes() / SizeOf(packed.dtype));
  }
  if (largest <= kMostGpuElements) return OkStatus();
  return BadInput("a tensor spans {} elements, and the limit on a GPU is {}", largest,
                  kMostGpuElements);
}

Status CheckSupport(const Program& program, const Target& target) {
  for (const Step& step : program.steps) HONE_RETURN_IF_ERROR(CheckSupport(step.workload, target));
  return OkStatus();
}

int64_t LongestWeightCycle(const Target& target) {
  return std::min(4 * target.last_level_bytes(), int64_t{1} << 30);
}

Setting MakeSetting(const Target& target, int threads, int64_t weight_bytes,
                    std::optional<bool> cold) {
  if (target.isa->gpu()) threads = 1;
  const int64_t longest = LongestWeightCycle(target);
  if (cold) return {target, threads, *cold, *cold ? longest : 0};
  // Activations need room too, and Winograd's weights are larger than the model's.
  const bool too_many = 2 * weight_bytes > target.last_level_bytes();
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
  HONE_ASSIGN_OR_RETURN(const Template found, Find(workload, setting.target, schedule));
  return found.estimate(workload, setting, schedule);
}

StatusOr<Implementation> Generate(const Workload& workload, const Setting& setting,
                                  const Schedule& schedule) {
  HONE_ASSIGN_OR_RETURN(const Template found, Find(workload, setting.target, schedule));
  return found.generate(workload, setting, schedule);
}

}  // namespace hone
