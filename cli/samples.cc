#include "cli/samples.h"

#include <algorithm>
#include <filesystem>

#include "base/numbers.h"
#include "base/text.h"
#include "cli/image_file.h"
#include "cli/image_input.h"
#include "cli/npy.h"
#include "compiler/onnx/lfs_pointer.h"

namespace hone {
namespace {

StatusOr<std::vector<Path>> ImagesIn(const Path& folder) {
  std::vector<Path> images;
  int64_t others = 0;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator each(folder, error), end;
       !error && each != end; each.increment(error)) {
    if (std::error_code unknown; !each->is_regular_file(unknown)) continue;
    HONE_ASSIGN_OR_RETURN(const std::string start, ReadFile(each->path(), 0, kSignatureBytes));
    if (IsImage(start)) {
      images.push_back(each->path());
    } else {
      ++others;
    }
  }
  if (error) return BadInput("cannot read {}: {}", folder.string(), error.message());
  if (images.empty()) return BadInput("{} has no JPEG or PNG files", folder.string());
  if (others > 0)
    Notice(
        fmt::format("skipping {} in {}: not JPEG or PNG", Count(others, "file"), folder.string()));
  std::ranges::sort(images);
  return images;
}

StatusOr<Samples> OpenImages(const Options& options, std::vector<Path> images,
                             const std::vector<NamedType>& wanted) {
  if (wanted.size() != 1) {
    return BadInput("{} has images, but the model has {}; give samples of all in an npz file",
                    options.calibration, Count(wanted.size(), "input"));
  }
  HONE_RETURN_IF_ERROR(WarnOfLikelySlips(options, wanted[0]));
  const int64_t count = std::ssize(images);
  return Samples{count,
                 [&options, images = std::move(images),
                  port = wanted[0]](int64_t index) -> StatusOr<std::vector<Tensor>> {
                   HONE_ASSIGN_OR_RETURN(const Tensor image,
                                         ReadImageInput(images[index], options, port));
                   return std::vector{image};
                 }};
}

// A last batch that is short goes on from the first sample.
Tensor BatchOf(const Tensor& stack, const TensorType& type, int64_t index) {
  const std::string& all = stack.bytes();
  std::string bytes = all.substr(index * type.bytes(), type.bytes());
  while (std::ssize(bytes) < type.bytes()) bytes.append(all, 0, type.bytes() - bytes.size());
  return {type, std::move(bytes)};
}

}  // namespace

StatusOr<Samples> OpenSamples(const Options& options, const std::vector<NamedType>& wanted) {
  const Path path = options.calibration;
  if (std::error_code unknown; std::filesystem::is_directory(path, unknown)) {
    HONE_ASSIGN_OR_RETURN(std::vector<Path> images, ImagesIn(path));
    return OpenImages(options, std::move(images), wanted);
  }
  HONE_RETURN_IF_ERROR(CheckNotLfsPointer(path));
  HONE_ASSIGN_OR_RETURN(const std::string start, ReadFile(path, 0, kSignatureBytes));
  if (IsImage(start)) return OpenImages(options, {path}, wanted);
  if (!start.starts_with("PK") && !start.starts_with(kNpyMagic))
    return BadInput("{} is not an npz or npy file, or a folder of images", path.string());
  if (HasImageFlags(options))
    return BadInput("--mean, --scale, --std and --bgr need images as --calibration");
  HONE_ASSIGN_OR_RETURN(const std::vector<Tensor> stacks,
                        ReadInputs(path, wanted, /*stacked=*/true));
  Shape counts;
  for (size_t index = 0; index < stacks.size(); ++index)
    counts.push_back(CeilDiv(stacks[index].type().bytes(), wanted[index].type.bytes()));
  if (counts.empty() || std::ranges::count(counts, counts[0]) != std::ssize(counts))
    return BadInput("{}: its arrays must have equally many samples, but have {}", path.string(),
                    ToString(counts));
  return Samples{counts[0], [stacks, wanted](int64_t sample) {
                   std::vector<Tensor> inputs;
                   inputs.reserve(stacks.size());
                   for (const Tensor& stack : stacks)
                     inputs.push_back(BatchOf(stack, wanted[inputs.size()].type, sample));
                   return inputs;
                 }};
}

}  // namespace hone
