#include "compiler/module/link.h"

#include <algorithm>

#include "base/numbers.h"
#include "compiler/module/memory_plan.h"
#include "compiler/templates/chain_choices.h"
#include "compiler/templates/chain_kernel.h"
#include "runtime/program.h"

namespace hone {
namespace {

// Any data as a flat tensor, of floats where it can be.
TensorType Flat(int64_t bytes) {
  const DType dtype = bytes % SizeOf(DType::kFloat32) == 0 ? DType::kFloat32 : DType::kUint8;
  return {dtype, {bytes / SizeOf(dtype)}};
}

class Linker {
 public:
  Linker(const Program& program, const Schedules& schedules, const Setting& setting,
         BlobSource source)
      : program_(program),
        schedules_(schedules),
        setting_(setting),
        linked_{{program.inputs, program.outputs}, {}},
        lifetimes_(Lifetimes(program)) {
    if (source == BlobSource::kLastInput) {
      blob_space_ = static_cast<int>(program.inputs.size());
      linked_.model.inputs.push_back({"weights", {}});
    }
    int space = 0;
    for (const auto* ports : {&linked_.model.inputs, &linked_.model.outputs}) {
      for (const Port& port : *ports) {
        if (space != blob_space_) homes_[port.buffer] = {space, 0};
        ++space;
      }
    }
    for (int buffer = 0; buffer < std::ssize(program.buffers); ++buffer) {
      if (program.buffers[buffer].kind != Buffer::Kind::kWorkspace) lifetimes_[buffer] = {};
      if (program.buffers[buffer].kind != Buffer::Kind::kConstant) continue;
      packer_spaces_[buffer] = static_cast<int>(linked_.packer.inputs.size());
      linked_.packer.inputs.push_back({"constant", Flat(program.buffers[buffer].bytes), buffer});
    }
  }

  StatusOr<Linked> Run(std::span<const Chain> chains) && {
    while (position_ < std::ssize(program_.steps)) {
      HONE_RETURN_IF_ERROR(AddControls());
      const Step& step = program_.steps[position_];
      const bool chained = !chains.empty() && chains[0].begin == position_;
      HONE_RETURN_IF_ERROR(Annotate(chained ? AddChain(chains[0]) : AddStep(step),
                                    fmt::format("layer '{}'", step.name)));
      if (chained) chains = chains.subspan(1);
      position_ += linked_.model.calls.back().steps;
    }
    HONE_RETURN_IF_ERROR(AddControls());
    HONE_RETURN_IF_ERROR(AddLengths());
    const MemoryPlan plan = PlanMemory(lifetimes_);
    const auto place = [&](Address& address) {
      if (address.space > kFirstLifetime) return;
      address = {HONE_SPACE_ARENA, plan.offsets[kFirstLifetime - address.space] + address.offset};
    };
    for (KernelCall& call : linked_.model.calls) std::ranges::for_each(call.arguments, place);
    for (LinkedControl& control : linked_.model.controls) place(control.condition);
    for (LinkedLength& length : linked_.model.lengths) place(length.extent);
    linked_.model.arena_bytes = plan.bytes;
    const TensorType blob = Flat(std::max(blob_bytes_, kCacheLineBytes));
    linked_.packer.outputs = {{"weights", blob}};
    if (blob_space_ == HONE_SPACE_WEIGHTS) {
      linked_.model.weight_bytes = blob.bytes();
    } else {
      linked_.model.inputs.back().type = blob;
    }
    return std::move(linked_);
  }

 private:
  // Until memory is planned, the spaces from this one down stand for entries of `lifetimes_`.
  static constexpr int kFirstLifetime = -16;
  static constexpr Address kUnused = {HONE_SPACE_ARENA, 0};

  struct Generated {
    std::string schedule;
    std::shared_ptr<const Kernel> kernel;
    std::shared_ptr<const Kernel> packer;
    int64_t packed_bytes;
  };

  Schedule ScheduleOf(const Workload& workload) const {
    const auto chosen = schedules_.by_workload.find(WorkloadKey(workload));
    return chosen != schedules_.by_workload.end() ? chosen->second
                                                  : DefaultSchedule(workload, setting_);
  }

  StatusOr<Generated> Implement(const Workload& workload) {
    HONE_RETURN_IF_ERROR(CheckSupport(workload, setting_.target));
    auto& known = generated_[WorkloadKey(workload)];
    for (const auto& [other, generated] : known) {
      if (other == workload) return generated;
    }
    const Schedule schedule = ScheduleOf(workload);
    HONE_ASSIGN_OR_RETURN(Implementation made, Generate(workload, setting_, schedule));
    return known
        .emplace_back(
            workload,
            Generated{ToString(schedule), std::make_shared<Kernel>(std::move(made.kernel)),
                      std::make_shared<Kernel>(std::move(made.packer)), made.packed_bytes})
        .second;
  }

  Address Temporary(int64_t bytes) {
    lifetimes_.push_back({bytes, position_, position_});
    return {kFirstLifetime - static_cast<int>(lifetimes_.size() - 1), 0};
  }

  // A GPU's kernels also take the scratch of all their parts, and the counters.
  std::vector<Address> WithImplicit(std::vector<Address> arguments, const Kernel& kernel) {
    if (!setting_.target.isa->gpu()) return arguments;
    int64_t parts = 0;
    for (const Phase& phase : kernel.phases) parts = std::max(parts, phase.parts);
    const int64_t scratch_bytes = parts * kernel.scratch_bytes;
    arguments.push_back(scratch_bytes > 0 ? Temporary(scratch_bytes) : kUnused);
    arguments.push_back(kernel.counters > 0 ? Address{HONE_SPACE_COUNTERS, 0} : kUnused);
    return arguments;
  }

  // Has the packer run `kernel` on a constant, into the next `bytes` of the blob.
  Address AddToBlob(const std::shared_ptr<const Kernel>& kernel, const Location& from,
                    int64_t bytes) {
    const int64_t offset =
        std::exchange(blob_bytes_, blob_bytes_ + RoundUp(bytes, kCacheLineBytes));
    const auto output = static_cast<int>(linked_.packer.inputs.size());
    linked_.packer.calls.push_back(
        {"", "", "", 0, kernel,
         WithImplicit({{packer_spaces_.at(from.buffer), from.offset}, {output, offset}, kUnused},
                      *kernel),
         position_});
    return {blob_space_, offset};
  }

  StatusOr<Address> Resolve(const Location& location) {
    const Buffer& buffer = program_.buffers[location.buffer];
    if (buffer.kind == Buffer::Kind::kWorkspace) {
      return Address{kFirstLifetime - location.buffer, location.offset};
    }
    if (!homes_.contains(location.buffer)) {
      const TensorType type = Flat(buffer.bytes);
      const Operand whole = {type.dtype, type.shape, DenseStrides(type.shape)};
      HONE_ASSIGN_OR_RETURN(const Generated copy, Implement(Workload::Copy(whole, whole)));
      homes_[location.buffer] = AddToBlob(copy.kernel, {location.buffer}, buffer.bytes);
    }
    const Address& home = homes_[location.buffer];
    return Address{home.space, home.offset + location.offset};
  }

  Address PackOnce(const std::shared_ptr<const Kernel>& packer, const Location& weights,
                   int64_t bytes) {
    const auto [entry, added] = packed_.try_emplace({packer.get(), weights.buffer, weights.offset});
    if (added) entry->second = AddToBlob(packer, weights, bytes);
    return entry->second;
  }

  // Constants are packed once, at compile time. Other weights are packed in every run.
  StatusOr<Address> PackWeights(const Step& step, const Generated& generated) {
    const Location& weights = step.inputs[step.workload.stage().weights];
    if (packer_spaces_.contains(weights.buffer))
      return PackOnce(generated.packer, weights, generated.packed_bytes);
    HONE_ASSIGN_OR_RETURN(const Address from, Resolve(weights));
    const Address to = Temporary(generated.packed_bytes);
    linked_.model.calls.push_back({step.name + " (weights)", "pack", "", 0, generated.packer,
                                   WithImplicit({from, to, kUnused}, *generated.packer),
                                   position_});
    return to;
  }

  // Those before the step at hand.
  Status AddControls() {
    std::vector<LinkedControl>& linked = linked_.model.controls;
    while (linked.size() < program_.controls.size()) {
      const Control& control = program_.controls[linked.size()];
      if (control.before_step != position_) break;
      HONE_ASSIGN_OR_RETURN(const Address condition,
                            control.conditional() ? Resolve(control.condition) : kUnused);
      linked.push_back({control.kind, static_cast<int>(linked_.model.calls.size()), control.target,
                        condition, control.message});
    }
    return OkStatus();
  }

  Status AddLengths() {
    for (int output = 0; output < std::ssize(program_.outputs); ++output) {
      const Port& port = program_.outputs[output];
      if (!port.type.bounded_axis) continue;
      HONE_ASSIGN_OR_RETURN(const Address extent, Resolve(port.length));
      linked_.model.lengths.push_back({output, *port.type.bounded_axis, extent});
    }
    return OkStatus();
  }

  Status AddStep(const Step& step) {
    const Workload& workload = step.workload;
    HONE_ASSIGN_OR_RETURN(const Generated generated, Implement(workload));
    std::vector<Address> arguments;
    for (int index = 0; index < std::ssize(step.inputs); ++index) {
      HONE_ASSIGN_OR_RETURN(arguments.emplace_back(), index == workload.stage().weights
                                                          ? PackWeights(step, generated)
                                                          : Resolve(step.inputs[index]));
    }
    HONE_ASSIGN_OR_RETURN(arguments.emplace_back(), Resolve(step.output));
    arguments.push_back(Temporary(generated.kernel->shared_bytes));
    linked_.model.calls.push_back(
        {step.name, Describe(workload), generated.schedule, workload.flops(), generated.kernel,
         WithImplicit(std::move(arguments), *generated.kernel), position_});
    return OkStatus();
  }

  StatusOr<Address> ResolveInChain(const Chain& chain, const Step& step,
                                   const ChainKernel::Argument& argument) {
    if (argument.packer != nullptr) {
      const auto& packer =
          band_packers_.try_emplace(argument.packing, argument.packer).first->second;
      return PackOnce(packer, step.inputs[argument.input], argument.packed_bytes);
    }
    const Location& location =
        argument.input < std::ssize(step.inputs) ? step.inputs[argument.input] : step.output;
    // All of a chain's steps run at once.
    if (Lifetime& life = lifetimes_[location.buffer]; life.bytes > 0)
      life = {life.bytes, std::min(life.first, chain.begin), std::max(life.last, chain.end - 1)};
    return Resolve(location);
  }

  Status AddChain(const Chain& chain) {
    const std::optional<ChainLayout> layout =
        ChainLayout::Of(program_, lifetimes_, {chain.begin, chain.end});
    HONE_CHECK(layout.has_value());
    const int count = chain.end - chain.begin;
    KernelCall call = {
        CallName(program_, position_, count), "", "", 0, nullptr, {}, position_, count};
    std::vector<Schedule> schedules;
    for (const Step& step : layout->steps()) {
      HONE_RETURN_IF_ERROR(CheckSupport(step.workload, setting_.target));
      schedules.push_back(ScheduleOf(step.workload));
      call.workload += (call.workload.empty() ? "" : "; ") + Describe(step.workload);
      call.flops += step.workload.flops();
    }
    HONE_ASSIGN_OR_RETURN(ChainKernel made,
                          GenerateChain(*layout, chain.rows, schedules, setting_));
    call.schedule = fmt::format("chain:rows={}", chain.rows);
    for (const Schedule& schedule : made.schedules) call.schedule += "; " + ToString(schedule);
    call.kernel = std::make_shared<Kernel>(std::move(made.kernel));
    for (const ChainKernel::Argument& argument : made.arguments) {
      HONE_ASSIGN_OR_RETURN(call.arguments.emplace_back(),
                            ResolveInChain(chain, layout->steps()[argument.step], argument));
    }
    for (const auto& [buffer, pitch] : layout->inner()) lifetimes_[buffer] = {};
    linked_.model.calls.push_back(std::move(call));
    return OkStatus();
  }

  const Program& program_;
  const Schedules& schedules_;
  const Setting& setting_;
  Linked linked_;
  int position_ = 0;
  int blob_space_ = HONE_SPACE_WEIGHTS;
  int64_t blob_bytes_ = 0;
  std::vector<Lifetime> lifetimes_;  // The program's buffers, then temporaries.
  std::map<int, Address> homes_;     // Of the buffers that are not in the arena.
  std::map<int, int> packer_spaces_;
  std::map<std::tuple<const Kernel*, int, int64_t>, Address> packed_;
  std::map<std::string, std::shared_ptr<const Kernel>> band_packers_;  // By `packing`.
  std::map<std::string, std::vector<std::pair<Workload, Generated>>> generated_;
};

}  // namespace

std::string CallName(const Program& program, int first, int count) {
  std::string name = program.steps[first].name;
  for (int step = first + 1; step < first + count; ++step) name += " + " + program.steps[step].name;
  return name;
}

StatusOr<Linked> Link(const Program& program, const Schedules& schedules, const Setting& setting,
                      BlobSource source) {
  const std::vector<Chain> chains =
      schedules.chains ? *schedules.chains : ChainsAt(ChainChoices(program, setting), 0);
  if (!chains.empty() && setting.target.isa->gpu()) return BadInput("a GPU runs no chains");
  HONE_ASSIGN_OR_RETURN(const Program prepared, PrepareForChains(program, chains));
  return Linker(prepared, schedules, setting, source).Run(chains);
}

}  // namespace hone
