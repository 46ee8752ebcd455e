// The libraries that hold variants of one program.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/module/link.h"
#include "compiler/module/nvrtc.h"
#include "proto/records.pb.h"
#include "worker/equipment.h"

namespace hone {

class Variants {
 public:
  struct Variant {
    Linked linked;
    // The model's calls, several times over.
    std::optional<Executable> repeated;
    proto::Measurement result;
    size_t packer = 0;  // The first variant whose weights are packed alike.
    std::optional<size_t> library;
    std::vector<Nvrtc::Cubin> cubins;
  };

  Variants(Equipment& equipment, const Program& program, const Setting& setting, int repeats)
      : equipment_(equipment), program_(program), setting_(setting), repeats_(repeats) {}
  Variants(const Variants&) = delete;
  Variants& operator=(const Variants&) = delete;
  ~Variants();

  static std::string ModelName(size_t variant) { return fmt::format("variant{}", variant); }
  static std::string RepeatedName(size_t variant) { return fmt::format("repeated{}", variant); }
  static std::string PackerName(size_t variant) { return fmt::format("packer{}", variant); }

  Status Build(const std::vector<Schedules>& variants);
  // Afterwards it has a library, or has failed.
  Status Await(size_t variant);

  Variant& operator[](size_t variant) { return variants_[variant]; }
  bool ok(size_t variant) const { return variants_[variant].result.outcome() == proto::OK; }
  void Fail(size_t variant, proto::Outcome outcome, const std::string& reason);
  const std::string& library(size_t index) const { return libraries_[index]; }
  // The largest of any variant.
  int64_t blob_bytes() const { return blob_bytes_; }
  int repeats() const { return repeats_; }

 private:
  Deadline BuildDeadline() const;
  std::vector<SourceFile> Sources(const std::vector<size_t>& members) const;
  void SharePackers();
  Status StartCompiling();
  Status BuildLibrary(const std::vector<size_t>& members);

  Equipment& equipment_;
  const Program& program_;
  const Setting& setting_;
  const int repeats_;
  Nvrtc* nvrtc_ = nullptr;
  std::vector<Variant> variants_;
  std::vector<std::string> libraries_;
  int64_t blob_bytes_ = 0;
};

// The fault of the code under test, and not of the machine.
bool IsCandidatesFault(const Status& status);

}  // namespace hone
