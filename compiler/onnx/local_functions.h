// A model's local functions: which one a node calls, and whether the calls can be inlined.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "base/status.h"
#include "compiler/onnx/subgraphs.h"

namespace hone {

// What some nodes come to, once their calls are inlined.
struct Expansion {
  int64_t nodes = 0;
  // Of the copies of functions' bodies.
  int64_t bytes = 0;
  // Of calls and subgraphs.
  int depth = 0;
};

// Refuses an expansion that is past a limit of normalize.h.
Status CheckLimits(const Expansion& expansion);

struct LocalFunction {
  onnx::FunctionProto* proto;
  std::optional<int64_t> opset;
  std::map<std::string, onnx::AttributeProto> defaults = {};
  bool entered = false;
  // Empty until it has been measured.
  std::optional<Expansion> expansion = std::nullopt;
};

class LocalFunctions {
 public:
  // The result points into `model`. Refuses recursion, a call that cannot be inlined, and a model
  // past the limits, all without expanding anything. A model that names no ONNX opset gets that of
  // its functions.
  static StatusOr<LocalFunctions> Read(onnx::ModelProto& model);

  // Null if `node` is not a call.
  LocalFunction* CalledBy(const onnx::NodeProto& node);

  // That of the whole model.
  const Expansion& expansion() const { return expansion_; }

 private:
  Status CheckOpset(const onnx::NodeProto& node, const LocalFunction& owner);
  // `owner` is the function that `nodes` are in, if any.
  StatusOr<Expansion> Measure(NodeProtos& nodes, const LocalFunction* owner, int depth);
  StatusOr<Expansion> MeasureCall(onnx::NodeProto& call, LocalFunction& function, int depth);

  // By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, LocalFunction> functions_;
  Expansion expansion_;
  std::optional<int64_t> model_opset_;
};

}  // namespace hone
