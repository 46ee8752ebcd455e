#include "compiler/target/host.h"

#include <absl/strings/ascii.h>
#include <hwloc.h>

#include <algorithm>
#include <memory>

#include "runtime/cpu.h"

namespace hone {
namespace {

using CpuSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

CpuSet NewCpuSet() { return {hwloc_bitmap_alloc(), hwloc_bitmap_free}; }

class Topology {
 public:
  Topology() {
    hwloc_topology_init(&handle_);
    hwloc_topology_set_components(handle_, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    loaded_ = hwloc_topology_load(handle_) == 0 &&
              hwloc_get_cpubind(handle_, allowed_.get(), HWLOC_CPUBIND_THREAD) == 0;
  }
  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;
  ~Topology() { hwloc_topology_destroy(handle_); }

  Status status() const { return loaded_ ? OkStatus() : Failure("cannot read the CPU's topology"); }
  hwloc_topology_t get() const { return handle_; }
  hwloc_const_cpuset_t allowed() const { return allowed_.get(); }

  // The allowed CPUs of the fastest or the slowest kind, and that kind's name if kinds differ.
  std::pair<CpuSet, std::string> Kind(bool fastest) const {
    std::vector<std::pair<CpuSet, std::string>> kinds = Kinds();
    if (fastest) std::ranges::reverse(kinds);
    for (auto& [cpus, name] : kinds) {
      hwloc_bitmap_and(cpus.get(), cpus.get(), allowed());
      if (hwloc_bitmap_iszero(cpus.get()) == 0) return {std::move(cpus), name};
    }
    return {CpuSet(hwloc_bitmap_dup(allowed()), hwloc_bitmap_free), ""};
  }

 private:
  // From slowest to fastest. hwloc also tells apart equal cores with different top frequencies,
  // which are one kind here.
  std::vector<std::pair<CpuSet, std::string>> Kinds() const {
    std::vector<std::pair<CpuSet, std::string>> kinds;
    for (int kind = 0; kind < hwloc_cpukinds_get_nr(handle_, 0); ++kind) {
      CpuSet cpus = NewCpuSet();
      unsigned count = 0;
      hwloc_info_s* infos = nullptr;
      hwloc_cpukinds_get_info(handle_, kind, cpus.get(), nullptr, &count, &infos, 0);
      std::string name;
      for (unsigned index = 0; index < count; ++index) {
        if (std::string_view(infos[index].name) == "CoreType") name = infos[index].value;
      }
      if (!kinds.empty() && kinds.back().second == name) {
        hwloc_bitmap_or(kinds.back().first.get(), kinds.back().first.get(), cpus.get());
      } else {
        kinds.emplace_back(std::move(cpus), name);
      }
    }
    return kinds;
  }

  hwloc_topology_t handle_ = nullptr;
  CpuSet allowed_ = NewCpuSet();
  bool loaded_ = false;
};

// Virtual machines give many generations one name, so the family and model numbers are part of it.
std::string ChipName(hwloc_obj_t cpu) {
  const auto info = [&](const char* name) -> std::string {
    for (hwloc_obj_t object = cpu; object != nullptr; object = object->parent) {
      if (const char* value = hwloc_obj_get_info_by_name(object, name)) return value;
    }
    return "unknown";
  };
  std::string model = info("CPUModel");
  absl::RemoveExtraAsciiWhitespace(&model);
  return fmt::format("{} ({}.{})", model, info("CPUFamilyNumber"), info("CPUModelNumber"));
}

Caches CachesAbove(hwloc_obj_t cpu) {
  Caches caches;
  for (hwloc_obj_t object = cpu; object != nullptr; object = object->parent) {
    if (hwloc_obj_type_is_dcache(object->type) == 0 || object->attr->cache.size == 0) continue;
    caches.last_level = static_cast<int64_t>(object->attr->cache.size);
    if (object->attr->cache.depth == 1) caches.level1 = caches.last_level;
    if (object->attr->cache.depth == 2) caches.level2 = caches.last_level;
  }
  return caches;
}

}  // namespace

bool HostSupports(const InstructionSet& isa) {
  return std::ranges::all_of(isa.cpu_features, [](const std::string& feature) {
    return hone_cpu_has(feature.data(), feature.size()) != 0;
  });
}

StatusOr<Host> ProbeHost() {
  const Topology topology;
  HONE_RETURN_IF_ERROR(topology.status());
  const auto [cpus, kind] = topology.Kind(/*fastest=*/true);
  hwloc_obj_t first = hwloc_get_pu_obj_by_os_index(topology.get(), hwloc_bitmap_first(cpus.get()));
  int cores = 0;
  for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_covering_cpuset_by_type(
                                        topology.get(), cpus.get(), HWLOC_OBJ_CORE, core));) {
    ++cores;
  }
  return Host{{.isa = &*std::ranges::find_if(InstructionSets(), HostSupports),
               .chip = ChipName(first),
               .core_kind = kind,
               .caches = CachesAbove(first)},
              cores > 0 ? std::min(cores, hone_usable_cpus()) : hone_usable_cpus()};
}

Status RestrictToCores(const std::string& cores) {
  if (cores == "all") return OkStatus();
  const Topology topology;
  HONE_RETURN_IF_ERROR(topology.status());
  CpuSet cpus = NewCpuSet();
  if (cores == "big" || cores == "little") {
    cpus = topology.Kind(cores == "big").first;
  } else if (cores.find_first_not_of("0123456789,-") != std::string::npos || cores.size() > 4096 ||
             hwloc_bitmap_list_sscanf(cpus.get(), cores.c_str()) != 0 ||
             hwloc_bitmap_iszero(cpus.get()) != 0) {
    return BadInput("--cores '{}' is not big, little, all or a list such as 0,2-3", cores);
  }
  if (hwloc_bitmap_isincluded(cpus.get(), topology.allowed()) == 0 ||
      hwloc_set_cpubind(topology.get(), cpus.get(), HWLOC_CPUBIND_THREAD) != 0) {
    return BadInput("--cores '{}' names a CPU that this process may not use", cores);
  }
  return OkStatus();
}

}  // namespace hone
