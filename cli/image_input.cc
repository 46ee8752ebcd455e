#include "cli/image_input.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "cli/image_file.h"

namespace hone {
namespace {

// For each channel, in the model's order.
struct Scaling {
  std::vector<double> mean;
  std::vector<double> scale;
};

// The port's axes, as a permutation of batch, height, width and channel.
StatusOr<Shape> AxesOf(const NamedType& port) {
  const Shape shape = WithRank(port.type.shape, 4);
  const auto is_channels = [](int64_t extent) { return extent == 1 || extent == 3; };
  if (port.type.shape.size() >= 3 && shape.size() == 4 && port.type.dtype != DType::kBool &&
      std::ranges::min(shape) > 0 && std::ranges::max(shape) <= kMaxImageSide) {
    if (is_channels(shape[1])) return Shape{0, 3, 1, 2};
    if (is_channels(shape[3])) return Iota(4);
  }
  return BadInput(
      "input '{}' is {}, and an image needs [N,C,H,W] or [N,H,W,C] with 1 or 3 channels; give it "
      "an npz file",
      port.name, ToString(port.type));
}

// "0.5", "1/255" or "[123.7, 116.3, 103.5]".
StatusOr<std::vector<double>> PerChannel(const char* flag, const std::string& text,
                                         int64_t channels) {
  std::vector<double> values;
  for (const auto word : absl::StrSplit(text, absl::ByAnyChar(", []()"), absl::SkipEmpty())) {
    const std::vector<std::string> parts = absl::StrSplit(word, absl::MaxSplits('/', 1));
    double value = 0;
    double divisor = 1;
    if (!absl::SimpleAtod(parts[0], &value) ||
        (parts.size() > 1 && !absl::SimpleAtod(parts[1], &divisor)) ||
        !std::isfinite(value / divisor)) {
      return BadInput("{} '{}': '{}' is not a number", flag, text, std::string(word));
    }
    values.push_back(value / divisor);
  }
  if (values.size() == 1) return std::vector<double>(channels, values[0]);
  if (std::ssize(values) == channels) return values;
  return BadInput("{} '{}' has {}, but the model takes {}; give one number, or one for each", flag,
                  text, Count(values.size(), "number"), Count(channels, "channel"));
}

StatusOr<Scaling> ScalingOf(const Options& options, int64_t channels) {
  Scaling scaling;
  HONE_ASSIGN_OR_RETURN(scaling.mean,
                        PerChannel("--mean", options.mean.empty() ? "0" : options.mean, channels));
  if (options.deviation.empty()) {
    HONE_ASSIGN_OR_RETURN(
        scaling.scale,
        PerChannel("--scale", options.scale.empty() ? "1" : options.scale, channels));
    return scaling;
  }
  HONE_ASSIGN_OR_RETURN(scaling.scale, PerChannel("--std", options.deviation, channels));
  for (double& value : scaling.scale) {
    if (value == 0) return BadInput("--std '{}' divides by 0", options.deviation);
    value = 1 / value;
  }
  return scaling;
}

StatusOr<Tensor> Scaled(const Tensor& image, const Scaling& scaling, bool bgr, DType dtype) {
  const int64_t channels = image.shape().back();
  const std::span<const float> pixels = image.values<float>();
  std::vector<double> values(pixels.size());
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    const int64_t channel = index % channels;
    const double pixel = pixels[bgr ? index - channel + (channels - 1 - channel) : index];
    const double value = (pixel - scaling.mean[channel]) * scaling.scale[channel];
    values[index] = IsFloat(dtype) ? value : std::round(value);
  }
  Tensor result = Tensor::FromDoubles({dtype, image.shape()}, values);
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    if (IsFloat(dtype) ? std::isinf(result.Real(index)) : result.Real(index) != values[index]) {
      return BadInput("a pixel comes to {}, but the model takes {}; change --mean or --scale",
                      values[index], Name(dtype));
    }
  }
  return result;
}

}  // namespace

bool HasImageFlags(const Options& options) {
  return options.bgr || !(options.mean + options.scale + options.deviation).empty();
}

Status WarnOfLikelySlips(const Options& options, const NamedType& port) {
  HONE_ASSIGN_OR_RETURN(const Shape axes, AxesOf(port));
  HONE_ASSIGN_OR_RETURN(
      const Scaling scaling,
      ScalingOf(options, Permuted(WithRank(port.type.shape, 4), Inverse(axes)).back()));
  if (IsFloat(port.type.dtype) && (options.mean + options.scale + options.deviation).empty()) {
    Notice("the pixels go in as 0 to 255; --mean and --scale change that");
  }
  if (std::ranges::all_of(scaling.mean, [](double mean) { return mean > 0 && mean < 1; })) {
    Notice(
        "--mean is taken from pixels of 0 to 255. If it is meant for pixels of 0 to 1, multiply "
        "it, "
        "and any --std, by 255");
  }
  return OkStatus();
}

StatusOr<Tensor> ReadImageInput(const Path& path, const Options& options, const NamedType& port) {
  HONE_ASSIGN_OR_RETURN(const Shape axes, AxesOf(port));
  const Shape port_shape = WithRank(port.type.shape, 4);
  const Shape batch_shape = Permuted(port_shape, Inverse(axes));
  const Shape image_shape(batch_shape.begin() + 1, batch_shape.end());
  HONE_ASSIGN_OR_RETURN(const Scaling scaling, ScalingOf(options, image_shape.back()));
  HONE_ASSIGN_OR_RETURN(const Tensor image, ReadImage(path, image_shape));
  HONE_ASSIGN_OR_RETURN(const Tensor scaled, Scaled(image, scaling, options.bgr, port.type.dtype));
  return scaled.Gathered(port_shape, Permuted(DenseStrides(WithRank(image_shape, 4)), axes))
      .Reshaped(port.type.shape);
}

}  // namespace hone
