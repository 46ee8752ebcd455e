#include "worker/variants.h"

#include <algorithm>
#include <set>

#include "base/numbers.h"
#include "base/text.h"
#include "compiler/module/library_source.h"

namespace hone {
namespace {

// If the weights are in a cycle, each turn has a stretch of its own.
Executable Repeated(const Linked& linked, int count, int64_t cycle_bytes) {
  Executable repeated = linked.model;
  const int weights = static_cast<int>(repeated.inputs.size()) - 1;
  const int64_t stride = cycle_bytes > linked.blob_bytes() ? linked.blob_bytes() : 0;
  for (int turn = 1; turn < count; ++turn) {
    for (KernelCall call : linked.model.calls) {
      for (Address& address : call.arguments)
        address.offset += address.space == weights ? turn * stride : 0;
      repeated.calls.push_back(std::move(call));
    }
  }
  if (stride > 0) repeated.inputs.back().type.shape[0] *= count;
  return repeated;
}

}  // namespace

bool IsCandidatesFault(const Status& status) {
  return absl::IsAborted(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsFailedPrecondition(status);
}

Variants::~Variants() {
  if (nvrtc_ != nullptr) nvrtc_->DropQueue();
}

void Variants::Fail(size_t variant, proto::Outcome outcome, const std::string& reason) {
  proto::Measurement& measurement = variants_[variant].result;
  measurement.set_outcome(outcome);
  measurement.set_reason(Utf8(reason));
  measurement.clear_seconds();
}

Deadline Variants::BuildDeadline() const {
  constexpr double kBuildSeconds = 120;
  return {MonotonicSeconds() + kBuildSeconds + static_cast<double>(program_.steps.size()),
          equipment_.cancelled.get()};
}

std::vector<SourceFile> Variants::Sources(const std::vector<size_t>& members) const {
  LibrarySource source(*setting_.target.isa, setting_.threads, "");
  std::set<size_t> packers;
  for (const size_t member : members) {
    const Variant& variant = variants_[member];
    source.AddModule(ModelName(member), variant.linked.model);
    if (variant.repeated) source.AddModule(RepeatedName(member), *variant.repeated);
    if (packers.insert(variant.packer).second)
      source.AddModule(PackerName(variant.packer), variant.linked.packer);
  }
  return source.Files(equipment_.toolchain.jobs());
}

Status Variants::BuildLibrary(const std::vector<size_t>& members) {
  HONE_ASSIGN_OR_RETURN(const Path path,
                        equipment_.toolchain.BuildLibrary(Sources(members), BuildDeadline(),
                                                          setting_.target.isa->api));
  HONE_ASSIGN_OR_RETURN(libraries_.emplace_back(), ReadFile(path));
  for (const size_t member : members) variants_[member].library = libraries_.size() - 1;
  return OkStatus();
}

// A GPU's schedules mostly pack alike, and each packer would have to be compiled and run.
void Variants::SharePackers() {
  std::map<std::string, size_t> first_with;
  for (size_t index = 0; index < variants_.size(); ++index) {
    if (!ok(index)) continue;
    LibrarySource source(*setting_.target.isa, setting_.threads, "");
    source.AddModule("packer", variants_[index].linked.packer);
    // The tables name each kernel by a fingerprint of its code.
    variants_[index].packer = first_with.emplace(source.Files(1).back().text, index).first->second;
  }
}

Status Variants::StartCompiling() {
  HONE_ASSIGN_OR_RETURN(nvrtc_, equipment_.toolchain.nvrtc());
  for (size_t index = 0; index < variants_.size(); ++index) {
    if (!ok(index)) continue;
    for (const SourceFile& source : Sources({index})) {
      if (source.name.ends_with(".cu")) variants_[index].cubins.push_back(nvrtc_->Start(source));
    }
  }
  return OkStatus();
}

Status Variants::Build(const std::vector<Schedules>& variants) {
  variants_.resize(variants.size());
  for (size_t index = 0; index < variants.size(); ++index) {
    StatusOr<Linked> linked = Link(program_, variants[index], setting_, BlobSource::kLastInput);
    if (!linked.ok()) {
      Fail(index, proto::ILLEGAL, Message(linked.status()));
      continue;
    }
    blob_bytes_ = std::max(blob_bytes_, linked->blob_bytes());
    Variant& variant = variants_[index];
    if (repeats_ > 1) variant.repeated = Repeated(*linked, repeats_, setting_.weight_cycle_bytes);
    variant.linked = *std::move(linked);
    variant.packer = index;
    variant.result.set_outcome(proto::OK);
  }
  if (setting_.target.isa->gpu()) SharePackers();
  if (setting_.target.isa->api == Api::kCuda) return StartCompiling();
  for (size_t index = 0; index < variants.size(); ++index) HONE_RETURN_IF_ERROR(Await(index));
  return OkStatus();
}

Status Variants::Await(size_t variant) {
  if (!ok(variant) || variants_[variant].library) return OkStatus();
  for (const Nvrtc::Cubin& cubin : variants_[variant].cubins) {
    Status status = Nvrtc::Await(cubin, BuildDeadline()).status();
    if (status.ok()) continue;
    if (!IsCandidatesFault(status)) return status;
    Fail(variant, proto::BUILD_FAILED, Message(status));
    return OkStatus();
  }
  const auto is_ready = [](const Nvrtc::Cubin& cubin) {
    return Nvrtc::IsDone(cubin) && cubin.get().ok();
  };
  std::vector<size_t> members;
  for (size_t index = 0; index < variants_.size(); ++index) {
    const Variant& other = variants_[index];
    if (ok(index) && !other.library && std::ranges::all_of(other.cubins, is_ready))
      members.push_back(index);
  }
  // One library is much quicker to build. Only if it fails is each variant built alone.
  Status together = BuildLibrary(members);
  if (!IsCandidatesFault(together)) return together;
  for (const size_t member : members) {
    Status alone = BuildLibrary({member});
    if (IsCandidatesFault(alone)) {
      Fail(member, proto::BUILD_FAILED, Message(alone));
    } else if (!alone.ok()) {
      return alone;
    }
  }
  if (libraries_.empty()) return Failure("nothing builds: {}", Message(together));
  return OkStatus();
}

}  // namespace hone
