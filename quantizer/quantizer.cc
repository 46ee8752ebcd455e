#include "quantizer/quantizer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/module/host_model.h"
#include "compiler/reference/interpreter.h"
#include "quantizer/opset_upgrade.h"
#include "quantizer/qdq_writer.h"

namespace hone {
namespace {

using Tensors = std::vector<Tensor>;

class ErrorMeter {
 public:
  void Add(const Tensor& actual, const Tensor& expected) {
    if (actual.type() != expected.type() || expected.type().dtype != DType::kFloat32) {
      error_ += Compare(actual, expected).relative_l2;
      return;
    }
    const float* next = actual.values<float>().data();
    for (const double wanted : expected.values<float>()) {
      const double got = *next++;
      if (!std::isfinite(wanted)) continue;
      error_ += (got - wanted) * (got - wanted);
      norm_ += wanted * wanted;
    }
  }
  // Notes the mean error of each filter too. They are along axis 1.
  void AddByFilter(const Tensor& actual, const Tensor& expected) {
    Add(actual, expected);
    const Shape& shape = expected.shape();
    const int64_t run = ElementCount(shape) / shape[0] / shape[1];
    shortfalls_.resize(shape[1]);
    count_ += static_cast<double>(shape[0] * run);
    const std::span<const float> got = actual.values<float>();
    const std::span<const float> wanted = expected.values<float>();
    for (int64_t first = 0; first < std::ssize(got); first += run) {
      double sum = 0;
      for (int64_t index = first; index < first + run; ++index) sum += wanted[index] - got[index];
      shortfalls_[first / run % shape[1]] += sum;
    }
  }
  // What would cancel those means. From then on, the error is without them.
  std::vector<double> TakeCorrections() {
    for (double& shortfall : shortfalls_) {
      shortfall = std::isfinite(shortfall) ? shortfall / count_ : 0;
      error_ = std::max(0.0, error_ - count_ * shortfall * shortfall);
    }
    return std::move(shortfalls_);
  }
  double relative() const { return error_ == 0 ? 0 : std::sqrt(error_ / norm_); }

 private:
  double error_ = 0;
  double norm_ = 0;
  std::vector<double> shortfalls_;
  double count_ = 0;
};

class Quantizer {
 public:
  Quantizer(FloatModel model, const Samples& samples, const QuantizerSettings& settings)
      : model_(std::move(model)), samples_(samples), settings_(settings) {}

  StatusOr<QuantizedModel> Run(Graph original) const {
    HONE_ASSIGN_OR_RETURN(std::vector<bool> kept, NamedLayers());
    QuantizedModel result;
    for (const Output& output : original.outputs) result.outputs.push_back({output.name, 0});
    HONE_ASSIGN_OR_RETURN(const auto exact, CompileForHost(std::move(original)));
    HONE_RETURN_IF_ERROR(CheckUpgrade(*exact));
    HONE_ASSIGN_OR_RETURN(QuantizationPlan plan, Plan(model_.layers()));
    HONE_ASSIGN_OR_RETURN(const std::vector<double> errors, LayerErrors(plan));
    Shape worst_first = Iota(errors.size());
    std::ranges::stable_sort(worst_first, std::greater(),
                             [&](int64_t layer) { return kept[layer] ? -1 : errors[layer]; });
    for (int64_t rank = 0; rank < std::min<int64_t>(settings_.kept_worst, std::ssize(errors));
         ++rank)
      kept[worst_first[rank]] = true;

    std::vector<Layer> integer;
    for (size_t index = 0; index < kept.size(); ++index) {
      const Layer& layer = model_.layers()[index];
      result.layers.push_back({layer.name, model_.proto().graph().node(layer.node).op_type(),
                               !kept[index], errors[index]});
      if (!kept[index]) integer.push_back(layer);
    }
    if (integer.empty())
      return BadInput("all {} layers are kept in float, so nothing is left to quantise",
                      kept.size());
    if (integer.size() < kept.size()) {
      HONE_ASSIGN_OR_RETURN(plan, Plan(integer));
      HONE_RETURN_IF_ERROR(LayerErrors(plan).status());
    }
    onnx::ModelProto quantized = WriteQdq(model_, plan);
    if (quantized.ByteSizeLong() > INT32_MAX)
      return BadInput("the quantised model is over the limit of 2 GiB");
    result.file = quantized.SerializeAsString();
    HONE_RETURN_IF_ERROR(MeasureOutputs(std::move(quantized), *exact, result.outputs));
    return result;
  }

 private:
  StatusOr<std::vector<bool>> NamedLayers() const {
    const std::vector<Layer>& layers = model_.layers();
    if (layers.empty()) {
      return BadInput(
          "the model has no Conv, Gemm or MatMul with constant float32 weights; it may be "
          "quantised already");
    }
    for (const Layer& layer : layers) {
      if (!ValueRange().Cover(layer.weights.values<float>()))
        return BadInput("the weights of layer '{}' are not all finite", layer.name);
    }
    std::vector<bool> named(layers.size());
    for (const std::string& name : settings_.kept) {
      if (std::ranges::count(layers, name, &Layer::name) == 0)
        return BadInput("--keep-float: no layer is called '{}'. The first is '{}'", name,
                        layers[0].name);
      for (size_t index = 0; index < layers.size(); ++index)
        named[index] = named[index] || layers[index].name == name;
    }
    return named;
  }

  StatusOr<std::unique_ptr<LoadedModule>> Compile(onnx::ModelProto variant) const {
    HONE_ASSIGN_OR_RETURN(Graph graph, model_.Import(std::move(variant)));
    return CompileForHost(std::move(graph));
  }

  StatusOr<Tensors> RunSample(LoadedModule& module, int64_t sample) const {
    HONE_ASSIGN_OR_RETURN(Tensors inputs, samples_.read(sample));
    return RunOnce(module, std::move(inputs));
  }

  // Evenly spread, because a folder may be sorted by class.
  Shape ErrorSamples() const {
    Shape chosen = Iota(std::min(samples_.count, kErrorSamples));
    for (int64_t& sample : chosen) sample = sample * samples_.count / std::ssize(chosen);
    return chosen;
  }

  StatusOr<QuantizationPlan> Plan(const std::vector<Layer>& integer) const {
    QuantizationPlan plan = {integer, FindCodedTensors(model_, integer), {}, settings_.per_channel};
    std::vector<std::string> names;
    for (const auto& [name, tensor] : plan.coded.tensors) {
      if (tensor.measured) names.push_back(name);
    }
    HONE_ASSIGN_OR_RETURN(const auto module, Compile(WithOutputs(model_.proto(), names)));
    const auto for_each_tensor = [&](const auto& visit) -> Status {
      for (int64_t sample = 0; sample < samples_.count; ++sample) {
        HONE_ASSIGN_OR_RETURN(const Tensors outputs, RunSample(*module, sample));
        for (size_t index = 0; index < names.size(); ++index) {
          if (!visit(plan.coded.tensors.at(names[index]).group, outputs[index].values<float>()))
            return BadInput("tensor '{}' is not finite for sample {}, counted from 0", names[index],
                            sample);
        }
      }
      return OkStatus();
    };
    HONE_RETURN_IF_ERROR(
        for_each_tensor([&](const std::string& group, std::span<const float> values) {
          return plan.ranges[group].Cover(values);
        }));
    if (settings_.method == Calibration::kMinMax) return plan;

    std::map<std::string, Histogram> histograms;
    for (const auto& [group, range] : plan.ranges) histograms.emplace(group, range);
    HONE_RETURN_IF_ERROR(
        for_each_tensor([&](const std::string& group, std::span<const float> values) {
          histograms.at(group).Add(values);
          return true;
        }));
    for (const auto& [group, histogram] : histograms) {
      plan.ranges[group] = settings_.method == Calibration::kEntropy
                               ? histogram.LeastDivergent()
                               : histogram.Percentile(settings_.percentile);
    }
    return plan;
  }

  // It also gives the plan its corrections.
  StatusOr<std::vector<double>> LayerErrors(QuantizationPlan& plan) const {
    HONE_ASSIGN_OR_RETURN(const auto module, Compile(WriteTwins(model_, plan)));
    std::vector<ErrorMeter> meters(plan.layers.size());
    for (const int64_t sample : ErrorSamples()) {
      HONE_ASSIGN_OR_RETURN(const Tensors pairs, RunSample(*module, sample));
      for (size_t layer = 0; layer < meters.size(); ++layer) {
        const auto add =
            plan.layers[layer].bias.empty() ? &ErrorMeter::Add : &ErrorMeter::AddByFilter;
        (meters[layer].*add)(pairs[2 * layer + 1], pairs[2 * layer]);
      }
    }
    std::vector<double> errors;
    for (const Layer& layer : plan.layers) {
      ErrorMeter& meter = meters[errors.size()];
      plan.corrections[layer.node] = meter.TakeCorrections();
      errors.push_back(meter.relative());
    }
    return errors;
  }

  Status CheckUpgrade(LoadedModule& exact) const {
    if (model_.first_opset() >= kLeastOpset) return OkStatus();
    HONE_ASSIGN_OR_RETURN(const auto upgraded, Compile(model_.proto()));
    HONE_ASSIGN_OR_RETURN(const Tensors actual, RunSample(*upgraded, 0));
    HONE_ASSIGN_OR_RETURN(const Tensors expected, RunSample(exact, 0));
    if (std::ranges::equal(actual, expected, [](const Tensor& a, const Tensor& b) {
          return Compare(a, b).acceptable();
        }))
      return OkStatus();
    return BadInput(
        "ONNX's converter changes the model's results on the way from opset {} to {}; export it at "
        "a later one",
        model_.first_opset(), kLeastOpset);
  }

  Status MeasureOutputs(onnx::ModelProto quantized, LoadedModule& exact,
                        std::vector<QuantizedModel::Output>& outputs) const {
    HONE_ASSIGN_OR_RETURN(const auto coarse, Compile(std::move(quantized)));
    std::vector<ErrorMeter> meters(outputs.size());
    for (const int64_t sample : ErrorSamples()) {
      HONE_ASSIGN_OR_RETURN(const Tensors actual, RunSample(*coarse, sample));
      HONE_ASSIGN_OR_RETURN(const Tensors expected, RunSample(exact, sample));
      for (size_t index = 0; index < meters.size(); ++index) {
        meters[index].Add(actual[index], expected[index]);
        outputs[index].error = meters[index].relative();
      }
    }
    return OkStatus();
  }

  const FloatModel model_;
  const Samples& samples_;
  const QuantizerSettings& settings_;
};

}  // namespace

StatusOr<QuantizedModel> QuantizeModel(const Path& path, Graph original, const Samples& samples,
                                       const QuantizerSettings& settings) {
  HONE_ASSIGN_OR_RETURN(FloatModel model, FloatModel::Load(path, settings.shapes));
  return Quantizer(std::move(model), samples, settings).Run(std::move(original));
}

}  // namespace hone
