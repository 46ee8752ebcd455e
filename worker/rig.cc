#include "worker/rig.h"

#include <algorithm>
#include <bit>
#include <span>

#include "base/numbers.h"
#include "base/text.h"

namespace hone {
namespace {

enum RunnerBuffer : uint8_t { kCycleBuffer, kBlobBuffer, kFirstProgramBuffer };

// Canaries before each output. After it comes a guard page.
constexpr int64_t kLeadBytes = 256;
constexpr double kBuildSeconds = 120;
// How long a loop goes on is up to the data. A run gets the time for this many turns of each.
constexpr double kPatientTurns = 1000;

std::string ModelName(size_t variant) { return fmt::format("variant{}", variant); }
std::string PackerName(size_t variant) { return fmt::format("packer{}", variant); }

// The fault of the code under test, and not of the machine.
bool IsCandidatesFault(const Status& status) {
  return absl::IsAborted(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace

Rig::Rig(Equipment& equipment, const Program& program, const Setting& setting,
         const std::vector<std::string>& contents)
    : equipment_(equipment),
      runner_(equipment.runner),
      program_(program),
      setting_(setting),
      contents_(contents) {}

void Rig::Fail(size_t variant, proto::Outcome outcome, const std::string& reason) {
  proto::Measurement& measurement = result(variant);
  measurement.set_outcome(outcome);
  measurement.set_reason(Utf8(reason));
  measurement.clear_seconds();
}

Status Rig::BuildLibrary(const std::vector<size_t>& members) {
  LibrarySource source(*setting_.target.isa, setting_.threads, "");
  for (const size_t variant : members) {
    source.AddModule(ModelName(variant), variants_[variant].linked.model);
    source.AddModule(PackerName(variant), variants_[variant].linked.packer);
    variants_[variant].library = libraries_.size();
  }
  Toolchain& toolchain = equipment_.toolchain;
  const double patience = kBuildSeconds + static_cast<double>(program_.steps.size());
  HONE_ASSIGN_OR_RETURN(const Path path, toolchain.BuildLibrary(source.Files(toolchain.jobs()),
                                                                {MonotonicSeconds() + patience,
                                                                 equipment_.cancelled.get()}));
  HONE_ASSIGN_OR_RETURN(libraries_.emplace_back(), ReadFile(path));
  return OkStatus();
}

Status Rig::Build(const std::vector<Schedules>& variants) {
  variants_.resize(variants.size());
  std::vector<size_t> legal;
  for (size_t variant = 0; variant < variants.size(); ++variant) {
    StatusOr<Linked> linked = Link(program_, variants[variant], setting_, BlobSource::kLastInput);
    if (!linked.ok()) {
      Fail(variant, proto::ILLEGAL, Message(linked.status()));
      continue;
    }
    blob_bytes_ = std::max(blob_bytes_, linked->blob_bytes());
    variants_[variant].linked = *std::move(linked);
    result(variant).set_outcome(proto::OK);
    legal.push_back(variant);
  }
  if (legal.empty()) return OkStatus();
  // One library is much quicker to build. Only if it fails is each variant built alone.
  Status together = BuildLibrary(legal);
  if (!IsCandidatesFault(together)) return together;
  for (const size_t variant : legal) {
    Status alone = BuildLibrary({variant});
    if (IsCandidatesFault(alone)) {
      Fail(variant, proto::BUILD_FAILED, Message(alone));
    } else if (!alone.ok()) {
      return alone;
    }
  }
  if (libraries_.empty()) return Failure("nothing builds: {}", Message(together));
  return OkStatus();
}

Status Rig::Prepare(size_t variant) {
  if (!runner_.running()) {
    HONE_RETURN_IF_ERROR(runner_.Start());
    equipment_.cycle_buffer_bytes = 0;
    uploaded_ = false;
    loaded_.reset();
  }
  if (!uploaded_) {
    HONE_RETURN_IF_ERROR(runner_.Allocate(kBlobBuffer, blob_bytes_));
    for (int index = 0; index < std::ssize(program_.buffers); ++index) {
      const Buffer& buffer = program_.buffers[index];
      if (buffer.kind == Buffer::Kind::kOutput) {
        HONE_RETURN_IF_ERROR(
            runner_.Allocate(kFirstProgramBuffer + index, kLeadBytes + buffer.bytes));
      } else if (buffer.given()) {
        HONE_RETURN_IF_ERROR(runner_.Upload(kFirstProgramBuffer + index, contents_[index]));
      }
    }
    uploaded_ = true;
  }
  if (loaded_ != variants_[variant].library) {
    HONE_RETURN_IF_ERROR(runner_.Load(libraries_[variants_[variant].library]));
    loaded_ = variants_[variant].library;
  }
  return OkStatus();
}

Status Rig::Charge(size_t variant, const Status& status) {
  if (!IsCandidatesFault(status)) return status;
  Fail(variant, absl::IsAborted(status) ? proto::CRASHED : proto::TIMED_OUT, Message(status));
  return OkStatus();
}

double Rig::Timeout(int runs) const {
  double work = static_cast<double>(blob_bytes_) * 10;
  const auto add = [&](std::span<const Step> steps, double turns) {
    for (const Step& step : steps) {
      work += turns *
              (step.workload.flops() + static_cast<double>(step.workload.output.extent_bytes()));
    }
  };
  add(program_.steps, 1);
  for (const auto [begin, end] : program_.Loops())
    add(std::span(program_.steps).subspan(begin, end - begin), kPatientTurns);
  return equipment_.patience_seconds + runs * work * 1e-9 * equipment_.patience_per_gflop;
}

std::vector<hone_binding> Rig::Bindings(const hone_binding& weights) const {
  std::vector<hone_binding> bindings;
  bindings.reserve(program_.inputs.size() + 1 + program_.outputs.size());
  for (const Port& port : program_.inputs)
    bindings.push_back({kFirstProgramBuffer + port.buffer, 0, 0});
  bindings.push_back(weights);
  for (const Port& port : program_.outputs)
    bindings.push_back({kFirstProgramBuffer + port.buffer, kLeadBytes, 0});
  return bindings;
}

Status Rig::Execute(size_t variant, std::vector<std::string>& outputs) {
  HONE_RETURN_IF_ERROR(Prepare(variant));
  const Linked& linked = variants_[variant].linked;
  const hone_binding blob = {kBlobBuffer, blob_bytes_ - linked.blob_bytes(), 0};
  std::vector<hone_binding> packing;
  packing.reserve(linked.packer.inputs.size() + 1);
  for (const Port& port : linked.packer.inputs)
    packing.push_back({kFirstProgramBuffer + port.buffer, 0, 0});
  packing.push_back(blob);
  HONE_RETURN_IF_ERROR(runner_.RunOnce(PackerName(variant), setting_.threads, packing, Timeout(1)));

  for (const Port& port : program_.outputs) {
    const int buffer = kFirstProgramBuffer + port.buffer;
    HONE_RETURN_IF_ERROR(runner_.Fill(buffer, 0, kLeadBytes + port.type.bytes(), kCanary));
    HONE_RETURN_IF_ERROR(runner_.Write(buffer, kLeadBytes, contents_[port.buffer]));
  }
  HONE_RETURN_IF_ERROR(
      runner_.RunOnce(ModelName(variant), setting_.threads, Bindings(blob), Timeout(1)));
  HONE_ASSIGN_OR_RETURN(std::vector<int64_t> sizes, runner_.OutputSizes());
  sizes.resize(program_.outputs.size());
  for (const Port& port : program_.outputs) {
    const int buffer = kFirstProgramBuffer + port.buffer;
    const int64_t size =
        std::clamp<int64_t>(sizes[outputs.size()], 0, ElementCount(port.type.shape));
    HONE_ASSIGN_OR_RETURN(const std::string lead, runner_.Read(buffer, 0, kLeadBytes));
    const std::vector<uint32_t> canaries(kLeadBytes / sizeof kCanary, kCanary);
    if (std::memcmp(lead.data(), canaries.data(), kLeadBytes) != 0) {
      Fail(variant, proto::WRONG_ANSWER, "it wrote before the start of its output");
    }
    HONE_ASSIGN_OR_RETURN(outputs.emplace_back(),
                          runner_.Read(buffer, kLeadBytes, size * SizeOf(port.type.dtype)));
  }
  return OkStatus();
}

StatusOr<std::vector<std::string>> Rig::Run(size_t variant) {
  std::vector<std::string> outputs;
  if (ok(variant)) HONE_RETURN_IF_ERROR(Charge(variant, Execute(variant, outputs)));
  return outputs;
}

StatusOr<std::vector<double>> Rig::Time(size_t variant, const Runner::Timing& timing,
                                        int64_t cycle_bytes) {
  std::vector<double> times;
  const auto attempt = [&]() -> Status {
    HONE_RETURN_IF_ERROR(Prepare(variant));
    hone_binding weights = {kBlobBuffer, blob_bytes_ - variants_[variant].linked.blob_bytes(), 0};
    if (cycle_bytes > variants_[variant].linked.blob_bytes()) {
      weights = {kCycleBuffer, 0, cycle_bytes};
      if (const int64_t bytes = RoundUp(cycle_bytes, kCacheLineBytes);
          equipment_.cycle_buffer_bytes < bytes) {
        HONE_RETURN_IF_ERROR(runner_.Allocate(kCycleBuffer, bytes));
        HONE_RETURN_IF_ERROR(
            runner_.Fill(kCycleBuffer, 0, bytes, std::bit_cast<uint32_t>(0.0123F)));
        equipment_.cycle_buffer_bytes = bytes;
      }
    }
    HONE_ASSIGN_OR_RETURN(
        times, runner_.Time(ModelName(variant), setting_.threads, Bindings(weights), timing,
                            timing.min_seconds + Timeout(timing.min_runs + 1)));
    return OkStatus();
  };
  if (ok(variant)) HONE_RETURN_IF_ERROR(Charge(variant, attempt()));
  return times;
}

}  // namespace hone
