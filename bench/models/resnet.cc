#include "bench/models/resnet.h"

#include <cmath>

#include "bench/models/onnx_builder.h"

namespace hone {
namespace {

// Keeps the sum of many residual branches in range.
constexpr float kBranchGain = 0.5F;

struct Layer {
  int64_t filters;
  int64_t kernel;
  int64_t stride;
};

class Writer {
 public:
  explicit Writer(const ResNet& net)
      : net_(net), b_(net.v2 ? 7 : 17, net.v2), channels_(net.width) {}

  std::string Write() {
    x_ = b_.Input("data", {net_.v2 ? 0 : 1, 3, net_.image, net_.image});
    if (net_.v2) x_ = b_.BatchNorm(x_, 3);
    x_ = b_.Node("MaxPool", {Activate(b_.Conv(x_, 3, channels_, 7, 2), channels_)},
                 {{"kernel_shape", Shape{3, 3}}, {"strides", Shape{2, 2}}, {"pads", Shape(4, 1)}});
    const Shape depths = net_.bottleneck ? Shape{3, 4, 6, 3} : Shape{2, 2, 2, 2};
    for (size_t stage = 0; stage < depths.size(); ++stage) {
      for (int64_t block = 0; block < depths[stage]; ++block) {
        AddBlock(net_.width << stage, stage > 0 && block == 0 ? 2 : 1);
      }
    }
    if (net_.v2) x_ = Activate(x_, channels_);
    x_ = b_.Node("GlobalAveragePool", {x_});
    x_ = net_.v2
             ? b_.Node("Reshape", {x_, b_.Constant(Tensor::Of(DType::kInt64, {2}, Shape{0, -1}))})
             : b_.Node("Flatten", {x_});
    const float limit = 1 / std::sqrt(static_cast<float>(channels_));
    b_.Output(b_.Node("Gemm",
                      {x_, b_.Random({net_.classes, channels_}, -limit, limit),
                       b_.Random({net_.classes}, -limit, limit)},
                      {{"transB", int64_t{1}}}));
    return b_.Serialize();
  }

 private:
  std::string Activate(const std::string& x, int64_t channels, float gain = 1) {
    return b_.Node("Relu", {b_.BatchNorm(x, channels, gain)});
  }

  void AddBlock(int64_t width, int64_t stride) {
    const std::vector<Layer> layers =
        net_.bottleneck ? std::vector<Layer>{{width, 1, 1}, {width, 3, stride}, {4 * width, 1, 1}}
                        : std::vector<Layer>{{width, 3, stride}, {width, 3, 1}};
    const std::string entry = net_.v2 ? Activate(x_, channels_, kBranchGain) : x_;
    std::string y = entry;
    int64_t channels = channels_;
    for (const Layer& layer : layers) {
      y = b_.Conv(y, std::exchange(channels, layer.filters), layer.filters, layer.kernel,
                  layer.stride);
      if (&layer != &layers.back()) y = Activate(y, channels);
    }
    if (!net_.v2) y = b_.BatchNorm(y, channels, kBranchGain);
    if (channels != channels_ || stride != 1) {
      x_ = b_.Conv(entry, channels_, channels, 1, stride);
      if (!net_.v2) x_ = b_.BatchNorm(x_, channels, kBranchGain);
    }
    x_ = b_.Node("Add", {y, x_});
    if (!net_.v2) x_ = b_.Node("Relu", {x_});
    channels_ = channels;
  }

  const ResNet& net_;
  OnnxBuilder b_;
  std::string x_;
  int64_t channels_;
};

}  // namespace

std::string WriteResNet(const ResNet& net) { return Writer(net).Write(); }

}  // namespace hone
