// What a template provides. A template is a class T with:
//
//   struct Knobs            int64_t members, whose initial values change nothing
//   kName, kKnobs           its name, and a table of Knob<Knobs>
//   static bool Applies(const Workload&)
//   T(const Workload&, const Setting&)
//   std::vector<Knobs> Space() const            may hold illegal ones, which are dropped
//   const char* Objection(const Knobs&) const   null if legal
//   Cost Estimate(const Knobs&) const
//   Implementation Generate(const Knobs&) const
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "compiler/templates/templates.h"

namespace hone {

template <typename Knobs>
struct Knob {
  const char* name;
  int64_t Knobs::* member;
  int64_t low;
  int64_t high;
};

// Replaces each point of `space` by one for each of `values(point)`.
template <typename Knobs, typename Values>
void Vary(std::vector<Knobs>& space, int64_t Knobs::* member, Values values) {
  std::vector<Knobs> wider;
  for (Knobs point : space) {
    for (const int64_t value : values(point)) {
      point.*member = value;
      wider.push_back(point);
    }
  }
  space = std::move(wider);
}

template <typename Knobs>
void Vary(std::vector<Knobs>& space, int64_t Knobs::* member, const Shape& values) {
  Vary(space, member, [&](const Knobs&) -> const Shape& { return values; });
}

struct Template {
  const char* name;
  bool (*applies)(const Workload&);
  // With `only_best`, just the first candidate of lowest cost.
  std::vector<Candidate> (*space)(const Workload&, const Setting&, bool only_best);
  StatusOr<Cost> (*estimate)(const Workload&, const Setting&, const Schedule&);
  StatusOr<Implementation> (*generate)(const Workload&, const Setting&, const Schedule&);
};

template <typename T>
class TemplateFor {
 public:
  static Template Get() { return {T::kName, T::Applies, Space, Estimate, Generate}; }

 private:
  using Knobs = T::Knobs;

  static Schedule Write(const Knobs& knobs) {
    Schedule schedule = {T::kName};
    for (const Knob<Knobs>& knob : T::kKnobs) {
      if (knobs.*knob.member != Knobs().*knob.member)
        schedule.knobs[knob.name] = knobs.*knob.member;
    }
    return schedule;
  }

  static StatusOr<Knobs> Read(const T& instance, const Schedule& schedule) {
    Knobs knobs;
    for (const auto& [name, value] : schedule.knobs) {
      const auto knob = std::ranges::find(T::kKnobs, name, &Knob<Knobs>::name);
      if (knob == T::kKnobs.end()) return BadInput("{} has no knob '{}'", T::kName, name);
      if (value < knob->low || value > knob->high) {
        return BadInput("knob '{}' must be from {} to {}", name, knob->low, knob->high);
      }
      knobs.*knob->member = value;
    }
    if (const char* objection = instance.Objection(knobs)) return BadInput("{}", objection);
    return knobs;
  }

  static std::vector<Candidate> Space(const Workload& workload, const Setting& setting,
                                      bool only_best) {
    const T instance(workload, setting);
    std::vector<Candidate> candidates;
    for (const Knobs& knobs : instance.Space()) {
      if (instance.Objection(knobs) != nullptr) continue;
      const Cost cost = instance.Estimate(knobs);
      if (only_best && !candidates.empty()) {
        if (cost.total() >= candidates[0].cost.total()) continue;
        candidates.clear();
      }
      candidates.push_back({Write(knobs), cost});
    }
    return candidates;
  }

  static StatusOr<Cost> Estimate(const Workload& workload, const Setting& setting,
                                 const Schedule& schedule) {
    const T instance(workload, setting);
    HONE_ASSIGN_OR_RETURN(const Knobs knobs, Read(instance, schedule));
    return instance.Estimate(knobs);
  }

  static StatusOr<Implementation> Generate(const Workload& workload, const Setting& setting,
                                           const Schedule& schedule) {
    const T instance(workload, setting);
    HONE_ASSIGN_OR_RETURN(const Knobs knobs, Read(instance, schedule));
    return instance.Generate(knobs);
  }
};

Template DirectTemplate();
Template ElementwiseTemplate();
Template NarrowDirectTemplate();
Template PairedTemplate();
Template ReductionTemplate();
Template RearrangeTemplate();
Template CompactionTemplate();
Template RankingTemplate();
Template ScatterTemplate();
Template SlidingTemplate();
Template SuppressionTemplate();
Template WinogradTemplate();
Template GpuDirectTemplate();
Template GpuGemmTemplate();
Template GpuMmaTemplate();
Template GpuReductionTemplate();
Template GpuSlidingTemplate();

}  // namespace hone
