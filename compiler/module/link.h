// Joins a program and its schedules into kernels with fixed addresses.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/program/chain.h"
#include "compiler/templates/templates.h"

namespace hone {

// As hone_argument in runtime/program.h.
struct Address {
  int space;
  int64_t offset;
};

struct KernelCall {
  std::string name;
  std::string workload;
  std::string schedule;
  double flops;
  std::shared_ptr<const Kernel> kernel;
  std::vector<Address> arguments;
  // The program's steps that it serves. Only a chain has several.
  int step;
  int steps = 1;
};

// As hone_control and hone_length in runtime/program.h.
struct LinkedControl {
  Control::Kind kind;
  int before_call;
  int target;
  Address condition;
  std::string message;
};
struct LinkedLength {
  int output;
  int axis;
  Address extent;
};

// What one module descriptor describes.
struct Executable {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<KernelCall> calls = {};
  std::vector<LinkedControl> controls = {};
  std::vector<LinkedLength> lengths = {};
  int64_t arena_bytes = 0;
  int64_t weight_bytes = 0;  // Of the embedded blob, if it has one.
};

struct Linked {
  Executable model;
  // Makes the model's weight blob, its one output. It has an input for each constant buffer of the
  // program, in order.
  Executable packer;

  int64_t blob_bytes() const { return packer.outputs[0].type.bytes(); }
};

enum class BlobSource : uint8_t {
  kEmbedded,
  // For measuring: each run may then get a different, cold copy.
  kLastInput,
};

// What is absent gets its default.
struct Schedules {
  std::map<std::string, Schedule> by_workload = {};  // By WorkloadKey.
  std::optional<std::vector<Chain>> chains = std::nullopt;

  static Schedules For(const Workload& workload, Schedule schedule) {
    return {{{WorkloadKey(workload), std::move(schedule)}}};
  }
};

// For a call that serves `count` steps from `first`.
std::string CallName(const Program& program, int first, int count);

StatusOr<Linked> Link(const Program& program, const Schedules& schedules, const Setting& setting,
                      BlobSource source);

}  // namespace hone
