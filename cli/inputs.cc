#include "cli/inputs.h"

#include "base/text.h"
#include "cli/image_file.h"
#include "cli/image_input.h"
#include "cli/npy.h"
#include "compiler/onnx/lfs_pointer.h"

namespace hone {
namespace {

Tensor Filled(const TensorType& type, const std::string& mode, uint64_t seed) {
  if (mode == "zeros" || mode == "ones") return Tensor::FromWholes(type, {mode == "ones" ? 1 : 0});
  Tensor random = Tensor::Random(type.shape, seed);
  if (type.dtype == DType::kFloat32) return random;
  std::vector<double> values = random.ToDoubles();
  if (!IsFloat(type.dtype)) {
    // 0 and 1 are valid as ids, masks and flags alike.
    for (double& value : values) value = value < 0 ? 0 : 1;
  }
  return Tensor::FromDoubles(type, values);
}

StatusOr<std::vector<Tensor>> ReadImageInputs(const Options& options,
                                              const std::vector<NamedType>& wanted) {
  if (wanted.size() != 1) {
    return BadInput("{} is an image, but the model has {}; give them all in an npz file",
                    options.inputs, Count(wanted.size(), "input"));
  }
  HONE_ASSIGN_OR_RETURN(const Tensor image, ReadImageInput(options.inputs, options, wanted[0]));
  HONE_RETURN_IF_ERROR(WarnOfLikelySlips(options, wanted[0]));
  return std::vector{image};
}

}  // namespace

std::vector<Tensor> FillInputs(const std::string& mode, const std::vector<NamedType>& wanted) {
  if (mode.empty() && !wanted.empty()) {
    Notice("no --inputs were given, so they are seeded random numbers");
  }
  std::vector<Tensor> inputs;
  inputs.reserve(wanted.size());
  for (const NamedType& input : wanted) inputs.push_back(Filled(input.type, mode, inputs.size()));
  return inputs;
}

StatusOr<std::vector<Tensor>> GatherInputs(const Options& options,
                                           const std::vector<NamedType>& wanted) {
  std::string start;
  if (!options.inputs.empty()) {
    HONE_RETURN_IF_ERROR(CheckNotLfsPointer(options.inputs));
    HONE_ASSIGN_OR_RETURN(start, ReadFile(options.inputs, 0, kSignatureBytes));
    if (IsImage(start)) return ReadImageInputs(options, wanted);
    if (!start.starts_with("PK") && !start.starts_with(kNpyMagic)) {
      return BadInput("{} is not an npz, npy, JPEG or PNG file; convert it to one", options.inputs);
    }
  }
  if (HasImageFlags(options)) {
    return BadInput("--mean, --scale, --std and --bgr need a JPEG or PNG file as --inputs");
  }
  if (options.inputs.empty()) return FillInputs(options.fill_mode, wanted);
  return ReadInputs(options.inputs, wanted);
}

}  // namespace hone
