#include <cmath>

#include "cli/print.h"
#include "cli/samples.h"
#include "proto/report.pb.h"

namespace hone {
namespace {

StatusOr<QuantizerSettings> SettingsOf(const Options& options) {
  QuantizerSettings settings = {.per_channel = !options.per_tensor,
                                .kept = options.keep_float,
                                .kept_worst = options.keep_worst};
  HONE_ASSIGN_OR_RETURN(settings.shapes, ParseInputShapes(options.input_shapes));
  if (options.method == "entropy") settings.method = Calibration::kEntropy;
  if (options.method == "percentile" || (options.method.empty() && options.percentile > 0))
    settings.method = Calibration::kPercentile;
  if (options.percentile == 0) return settings;
  if (settings.method != Calibration::kPercentile)
    return BadInput("--percentile does not apply to --method {}", options.method);
  settings.percentile = options.percentile;
  return settings;
}

Status CheckOutput(const Options& options) {
  HONE_RETURN_IF_ERROR(CheckWritable(options.output));
  for (const std::string& input : {options.model, options.calibration}) {
    if (std::error_code unknown; std::filesystem::equivalent(options.output, input, unknown))
      return BadInput("--output would replace {}", input);
  }
  return OkStatus();
}

void PrintReport(const proto::QuantizeReport& report) {
  Table table({"layer", "operator", "runs in", ">error in int8"});
  int integer = 0;
  for (const auto& layer : report.layers()) {
    table.Add({layer.name(), layer.type(), layer.quantized() ? "int8" : "float",
               fmt::format("{:.4f}", layer.error())});
    integer += layer.quantized() ? 1 : 0;
  }
  table.Print();
  for (const auto& output : report.outputs()) {
    fmt::print("Output {}: {}.\n", Printable(output.name()),
               output.has_error()
                   ? fmt::format("relative L2 error {:.2g} against fp32", output.error())
                   : "its whole numbers or its length differ from fp32's");
  }
  fmt::print("Wrote {}: {} of {} in int8, calibrated on {}.\n", Printable(report.output()), integer,
             Count(report.layers_size(), "layer"), Count(report.samples(), "sample"));
}

}  // namespace

Status Quantize(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const QuantizerSettings settings, SettingsOf(options));
  HONE_RETURN_IF_ERROR(CheckOutput(options));
  HONE_ASSIGN_OR_RETURN(Model model, ImportOnnx(options.model, settings.shapes));
  std::ranges::for_each(model.notices, Notice);
  HONE_ASSIGN_OR_RETURN(const Samples samples, OpenSamples(options, InputsOf(model.graph)));
  Notice(fmt::format("calibrating on {}", Count(samples.count, "sample")));
  HONE_ASSIGN_OR_RETURN(const QuantizedModel result,
                        QuantizeModel(options.model, std::move(model.graph), samples, settings));
  HONE_RETURN_IF_ERROR(ReplaceFile(options.output, result.file));

  proto::QuantizeReport report;
  report.set_output(Utf8(options.output));
  report.set_samples(static_cast<int>(samples.count));
  for (const QuantizedModel::Layer& layer : result.layers) {
    proto::QuantizeReport::Layer& row = *report.add_layers();
    row.set_name(Utf8(layer.name));
    row.set_type(layer.type);
    row.set_quantized(layer.integer);
    row.set_error(layer.error);
  }
  for (const QuantizedModel::Output& output : result.outputs) {
    proto::QuantizeReport::Output& row = *report.add_outputs();
    row.set_name(Utf8(output.name));
    if (!std::isinf(output.error)) row.set_error(output.error);
  }
  return Show(options.json, report, [&] { PrintReport(report); });
}

}  // namespace hone
