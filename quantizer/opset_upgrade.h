#pragma once

#include <onnx/onnx-ml.pb.h>

#include "base/status.h"

namespace hone {

// The first with a scale for each filter.
inline constexpr int kLeastOpset = 13;

// Brings a model of `opset` to at least that. ONNX's converter has faults, so check the result.
Status UpgradeOpset(onnx::ModelProto& model, int opset);

}  // namespace hone
