// From a float32 ONNX model and samples of its inputs to a QDQ model.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/onnx/import.h"
#include "quantizer/ranges.h"

namespace hone {

struct Samples {
  int64_t count;
  // All of the model's inputs, for one run.
  std::function<StatusOr<std::vector<Tensor>>(int64_t index)> read;
};

struct QuantizerSettings {
  InputShapes shapes = {};
  Calibration method = Calibration::kMinMax;
  double percentile = 99.999;
  bool per_channel = true;
  // Layers to leave in float: by name, and then so many of those with the largest error.
  std::vector<std::string> kept = {};
  int kept_worst = 0;
};

// Errors are relative L2 errors against float32, over at most kErrorSamples.
struct QuantizedModel {
  struct Layer {
    std::string name;
    std::string type;
    bool integer;
    double error;  // In int8, and given exact inputs.
  };
  struct Output {
    std::string name;
    double error;  // Infinite for one that is not floats and differs, or has another length.
  };

  std::string file;
  std::vector<Layer> layers;
  std::vector<Output> outputs;
};

inline constexpr int64_t kErrorSamples = 32;

// `original` is the model at `path`, as ImportOnnx gives it.
StatusOr<QuantizedModel> QuantizeModel(const Path& path, Graph original, const Samples& samples,
                                       const QuantizerSettings& settings);

}  // namespace hone
