// A model as a list of workloads over buffers: the graph after fusion and layout. Without its
// names and data, this is what tuning sends to a server.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/module/memory_plan.h"
#include "compiler/program/workload.h"

namespace hone {

struct Buffer {
  // The numbers are on the wire.
  enum class Kind : uint8_t { kWorkspace = 1, kInput = 2, kOutput = 3, kConstant = 4 };

  Kind kind = Kind::kWorkspace;
  int64_t bytes = 0;
  std::optional<Tensor> data = std::nullopt;  // A constant's, unless it was left behind.

  // Whether it has contents before the program runs.
  bool given() const { return kind == Kind::kInput || kind == Kind::kConstant; }
};

struct Location {
  int buffer = 0;
  int64_t offset = 0;  // In bytes.

  bool operator==(const Location&) const = default;
};

struct Step {
  std::string name;
  Workload workload;
  std::vector<Location> inputs;
  Location output;
};

// A decision between two steps.
struct Control {
  // The numbers are on the wire, and in runtime/program.h.
  enum class Kind : uint8_t { kLabel = 1, kJump = 2, kJumpUnless = 3, kFailUnless = 4 };

  Kind kind = Kind::kLabel;
  int before_step = 0;      // May be one past the last.
  Location condition = {};  // A bool.
  int target = 0;           // The control that a jump goes to.
  std::string message = {};

  bool conditional() const { return kind == Kind::kJumpUnless || kind == Kind::kFailUnless; }
  bool jumps() const { return kind == Kind::kJump || kind == Kind::kJumpUnless; }
};

// The steps from `begin` up to `end`.
struct StepRange {
  int begin;
  int end;
};

// A dense tensor that the caller owns.
struct Port {
  std::string name;
  TensorType type;
  int buffer = 0;
  // For an output with a bounded axis, the int64 that is its extent when the run ends.
  Location length = {};
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // In the order of their steps. Within a loop, a buffer that nothing outside the loop touches
  // keeps nothing from one turn to the next.
  std::vector<Control> controls;

  int AddBuffer(Buffer buffer);
  // Adds a buffer of the given kind, and its port.
  int AddPort(Buffer::Kind kind, const std::string& name, const TensorType& type);
  // The size of the convs' weights, before packing.
  int64_t weight_bytes() const;
  // The lowest of its steps'.
  Precision precision() const;
  // Whether it needs more than float32 convs do: it has integer ones, or a reduced precision.
  bool HasNarrowConvs() const;
  // What each backward jump repeats.
  std::vector<StepRange> Loops() const;
};

// For each buffer, its size and the steps through which its contents must last.
std::vector<Lifetime> Lifetimes(const Program& program);

// Gives every value of an optimised graph a place and strides, and inserts the copies that remain.
Program Lower(const Graph& graph);

// Whether the step's kernel would still be right if its output were where that input is.
bool MayOverwrite(const Step& step, int input);

// Lets a step write its output over an input that it reads last, such as a residual.
void OverwriteDeadInputs(Program& program);

// Gives the convs that precision. Under fp16, the activations between them are also narrowed.
void ApplyPrecision(Program& program, Precision precision);

// A program of one step. Its weights are a constant without data, and each other operand is a port
// that spans the operand's gaps too.
Program Isolate(const Workload& workload);

// Refuses a program whose steps reach outside their buffers. For those that come from a wire.
Status CheckProgram(const Program& program);

std::string ToString(const Program& program);

}  // namespace hone
