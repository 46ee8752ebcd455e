#include "quantizer/quantizer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/module/host_model.h"
#include "compiler/reference/interpreter.h"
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
  double relative() const { return error_ == 0 ? 0 : std::sqrt(error_ / norm_); }

 private:
  double error_ = 0;
  double norm_ = 0;
};

class Quantizer {
 public:
  Quantizer(FloatModel model, const Samples& samples, const QuantizerSettings& settings)
      : model_(std::move(model)), samples_(samples), settings_(settings) {}

  StatusOr<QuantizedModel> Run(Graph original) const {
    HONE_ASSIGN_OR_RETURN(std::vector<bool> kept, NamedLayers());
    HONE_ASSIGN_OR_RETURN(QuantizationPlan plan, Plan(model_.layers()));
    HONE_ASSIGN_OR_RETURN(const std::vector<double> errors, LayerErrors(plan));
    Shape worst_first = Iota(errors.size());
    std::ranges::stable_sort(worst_first, std::greater(),
                             [&](int64_t layer) { return kept[layer] ? -1 : errors[layer]; });
    for (int64_t rank = 0; rank < std::min<int64_t>(settings_.kept_worst, std::ssize(errors));
         ++rank)
      kept[worst_first[rank]] = true;

    QuantizedModel result;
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
    }
    onnx::ModelProto quantized = WriteQdq(model_, plan);
    if (quantized.ByteSizeLong() > INT32_MAX)
      return BadInput("the quantised model is over the limit of 2 GiB");
    result.file = quantized.SerializeAsString();
    HONE_ASSIGN_OR_RETURN(result.outputs, OutputErrors(std::move(quantized), std::move(original)));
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

  StatusOr<QuantizationPlan> Plan(const std::vector<Layer>& integer) const {
    QuantizationPlan plan = {integer, FindCodedTensors(model_, integer), {}, settings_.per_channel};
    std::vector<std::string> names;
    names.reserve(plan.tensors.size());
    for (const auto& entry : plan.tensors) names.push_back(entry.first);
    HONE_ASSIGN_OR_RETURN(const auto module, Compile(WithOutputs(model_.proto(), names)));
    const auto for_each_tensor = [&](const auto& visit) -> Status {
      for (int64_t sample = 0; sample < samples_.count; ++sample) {
        HONE_ASSIGN_OR_RETURN(const Tensors outputs, RunSample(*module, sample));
        for (size_t index = 0; index < names.size(); ++index) {
          if (!visit(plan.tensors.at(names[index]).group, outputs[index].values<float>()))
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

  StatusOr<std::vector<double>> LayerErrors(const QuantizationPlan& plan) const {
    HONE_ASSIGN_OR_RETURN(const auto module, Compile(WriteTwins(model_, plan)));
    std::vector<ErrorMeter> meters(plan.layers.size());
    for (int64_t sample = 0; sample < std::min(samples_.count, kErrorSamples); ++sample) {
      HONE_ASSIGN_OR_RETURN(const Tensors pairs, RunSample(*module, sample));
      for (size_t layer = 0; layer < meters.size(); ++layer)
        meters[layer].Add(pairs[2 * layer + 1], pairs[2 * layer]);
    }
    std::vector<double> errors(meters.size());
    std::ranges::transform(meters, errors.begin(), &ErrorMeter::relative);
    return errors;
  }

  StatusOr<std::vector<QuantizedModel::Output>> OutputErrors(onnx::ModelProto quantized,
                                                             Graph original) const {
    std::vector<QuantizedModel::Output> outputs;
    outputs.reserve(original.outputs.size());
    for (const Output& output : original.outputs) outputs.push_back({output.name, 0});
    HONE_ASSIGN_OR_RETURN(const auto coarse, Compile(std::move(quantized)));
    HONE_ASSIGN_OR_RETURN(const auto exact, CompileForHost(std::move(original)));
    std::vector<ErrorMeter> meters(outputs.size());
    for (int64_t sample = 0; sample < std::min(samples_.count, kErrorSamples); ++sample) {
      HONE_ASSIGN_OR_RETURN(const Tensors actual, RunSample(*coarse, sample));
      HONE_ASSIGN_OR_RETURN(const Tensors expected, RunSample(*exact, sample));
      for (size_t index = 0; index < meters.size(); ++index) {
        meters[index].Add(actual[index], expected[index]);
        outputs[index].error = meters[index].relative();
      }
    }
    return outputs;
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
