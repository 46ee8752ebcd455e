#include "worker/rig.h"

#include <algorithm>
#include <bit>
#include <span>

#include "base/numbers.h"

namespace hone {
namespace {

enum RunnerBuffer : uint8_t { kCycleBuffer, kBlobBuffer, kFirstProgramBuffer };

// After an output on the CPU comes a guard page. A GPU has none, and binds only whole pages.
constexpr int64_t kCpuLeadBytes = 256;
constexpr int64_t kGpuMarginBytes = 4096;
// How long a loop goes on is up to the data. A run gets the time for this many turns of each.
constexpr double kPatientTurns = 1000;

}  // namespace

Rig::Rig(Equipment& equipment, const Program& program, const Setting& setting,
         const std::vector<std::string>& contents, int repeats)
    : equipment_(equipment),
      runner_(equipment.runner),
      program_(program),
      setting_(setting),
      contents_(contents),
      lead_bytes_(setting.target.isa->gpu() ? kGpuMarginBytes : kCpuLeadBytes),
      trail_bytes_(setting.target.isa->gpu() ? kGpuMarginBytes : 0),
      variants_(equipment, program, setting, repeats) {}

Status Rig::Prepare(size_t variant) {
  if (!runner_.running()) {
    HONE_RETURN_IF_ERROR(runner_.Start());
    equipment_.cycle_buffer_bytes = 0;
    uploaded_ = false;
    loaded_.clear();
    packed_by_.reset();
  }
  if (!uploaded_) {
    HONE_RETURN_IF_ERROR(runner_.Allocate(kBlobBuffer, variants_.blob_bytes()));
    for (int index = 0; index < std::ssize(program_.buffers); ++index) {
      const Buffer& buffer = program_.buffers[index];
      if (buffer.kind == Buffer::Kind::kOutput) {
        HONE_RETURN_IF_ERROR(runner_.Allocate(kFirstProgramBuffer + index,
                                              lead_bytes_ + buffer.bytes + trail_bytes_));
      } else if (buffer.given()) {
        HONE_RETURN_IF_ERROR(runner_.Upload(kFirstProgramBuffer + index, contents_[index]));
      }
    }
    uploaded_ = true;
  }
  if (const size_t library = variants_[variant].library.value_or(0); !loaded_.contains(library)) {
    HONE_RETURN_IF_ERROR(runner_.Load(variants_.library(library), !loaded_.empty()));
    loaded_.insert(library);
  }
  return OkStatus();
}

Status Rig::Attempt(size_t variant, const std::function<Status()>& work) {
  HONE_RETURN_IF_ERROR(variants_.Await(variant));
  if (!ok(variant)) return OkStatus();
  Status status = Prepare(variant);
  if (status.ok()) status = work();
  if (!IsCandidatesFault(status)) return status;
  const proto::Outcome ending = absl::IsAborted(status) ? proto::CRASHED : proto::TIMED_OUT;
  Fail(variant, absl::IsFailedPrecondition(status) ? proto::BUILD_FAILED : ending, Message(status));
  return OkStatus();
}

double Rig::Timeout(int runs) const {
  double work = static_cast<double>(variants_.blob_bytes()) * 10;
  const auto add = [&](std::span<const Step> steps, double turns) {
    for (const Step& step : steps) {
      work += turns *
              (step.workload.flops() + static_cast<double>(step.workload.output.extent_bytes()));
    }
  };
  add(program_.steps, 1);
  for (const auto [begin, end] : program_.Loops())
    add(std::span(program_.steps).subspan(begin, end - begin), kPatientTurns);
  return equipment_.patience_seconds +
         equipment_.patience_per_kernel * static_cast<double>(program_.steps.size()) +
         runs * work * 1e-9 * equipment_.patience_per_gflop;
}

// On the CPU, it ends at the guard page.
hone_binding Rig::Blob(size_t variant) {
  const int64_t spare = variants_.blob_bytes() - variants_[variant].linked.blob_bytes();
  return {kBlobBuffer, setting_.target.isa->gpu() ? 0 : spare, 0};
}

std::vector<hone_binding> Rig::Bindings(const hone_binding& weights) const {
  std::vector<hone_binding> bindings;
  bindings.reserve(program_.inputs.size() + 1 + program_.outputs.size());
  for (const Port& port : program_.inputs)
    bindings.push_back({kFirstProgramBuffer + port.buffer, 0, 0});
  bindings.push_back(weights);
  for (const Port& port : program_.outputs)
    bindings.push_back({kFirstProgramBuffer + port.buffer, lead_bytes_, 0});
  return bindings;
}

Status Rig::Pack(size_t variant) {
  const size_t packer = variants_[variant].packer;
  if (packed_by_ == packer) return OkStatus();
  std::vector<hone_binding> bindings;
  for (const Port& port : variants_[variant].linked.packer.inputs)
    bindings.push_back({kFirstProgramBuffer + port.buffer, 0, 0});
  bindings.push_back(Blob(variant));
  HONE_RETURN_IF_ERROR(
      runner_.RunOnce(Variants::PackerName(packer), setting_.threads, bindings, Timeout(1)));
  packed_by_ = packer;
  return OkStatus();
}

Status Rig::CheckMargins(size_t variant, const Port& port) {
  const auto check = [&](int64_t offset, int64_t bytes, const char* where) -> Status {
    if (bytes == 0) return OkStatus();
    HONE_ASSIGN_OR_RETURN(const std::string found,
                          runner_.Read(kFirstProgramBuffer + port.buffer, offset, bytes));
    for (int64_t index = 0; index < bytes; ++index) {
      if (found[index] == CanaryByte(offset + index)) continue;
      Fail(variant, proto::WRONG_ANSWER, fmt::format("it wrote {} of its output", where));
      break;
    }
    return OkStatus();
  };
  HONE_RETURN_IF_ERROR(check(0, lead_bytes_, "before the start"));
  return check(lead_bytes_ + port.type.bytes(), trail_bytes_, "past the end");
}

Status Rig::Execute(size_t variant, std::vector<std::string>& outputs) {
  HONE_RETURN_IF_ERROR(Pack(variant));
  for (const Port& port : program_.outputs) {
    const int buffer = kFirstProgramBuffer + port.buffer;
    HONE_RETURN_IF_ERROR(
        runner_.Fill(buffer, 0, lead_bytes_ + port.type.bytes() + trail_bytes_, kCanary));
    HONE_RETURN_IF_ERROR(runner_.Write(buffer, lead_bytes_, contents_[port.buffer]));
  }
  HONE_RETURN_IF_ERROR(runner_.RunOnce(Variants::ModelName(variant), setting_.threads,
                                       Bindings(Blob(variant)), Timeout(1)));
  HONE_ASSIGN_OR_RETURN(std::vector<int64_t> sizes, runner_.OutputSizes());
  sizes.resize(program_.outputs.size());
  for (const Port& port : program_.outputs) {
    const int64_t size =
        std::clamp<int64_t>(sizes[outputs.size()], 0, ElementCount(port.type.shape));
    HONE_RETURN_IF_ERROR(CheckMargins(variant, port));
    HONE_ASSIGN_OR_RETURN(outputs.emplace_back(),
                          runner_.Read(kFirstProgramBuffer + port.buffer, lead_bytes_,
                                       size * SizeOf(port.type.dtype)));
  }
  return OkStatus();
}

StatusOr<std::vector<std::string>> Rig::Run(size_t variant) {
  std::vector<std::string> outputs;
  HONE_RETURN_IF_ERROR(Attempt(variant, [&] { return Execute(variant, outputs); }));
  return outputs;
}

StatusOr<std::vector<double>> Rig::Time(size_t variant, const Runner::Timing& timing,
                                        int64_t cycle_bytes) {
  std::vector<double> times;
  const auto work = [&]() -> Status {
    const Variants::Variant& own = variants_[variant];
    hone_binding weights = Blob(variant);
    if (cycle_bytes > own.linked.blob_bytes()) {
      weights = {kCycleBuffer, 0,
                 std::max(cycle_bytes, variants_.repeats() * own.linked.blob_bytes())};
      if (const int64_t bytes = RoundUp(weights.cycle_bytes, kCacheLineBytes);
          equipment_.cycle_buffer_bytes < bytes) {
        HONE_RETURN_IF_ERROR(runner_.Allocate(kCycleBuffer, bytes));
        HONE_RETURN_IF_ERROR(
            runner_.Fill(kCycleBuffer, 0, bytes, std::bit_cast<uint32_t>(0.0123F)));
        equipment_.cycle_buffer_bytes = bytes;
      }
    }
    HONE_ASSIGN_OR_RETURN(
        times,
        runner_.Time(own.repeated ? Variants::RepeatedName(variant) : Variants::ModelName(variant),
                     setting_.threads, Bindings(weights), timing,
                     timing.min_seconds + Timeout((timing.min_runs + 1) * variants_.repeats())));
    for (double& time : times) time /= variants_.repeats();
    return OkStatus();
  };
  HONE_RETURN_IF_ERROR(Attempt(variant, work));
  return times;
}

}  // namespace hone
