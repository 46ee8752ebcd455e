#include "cli/image_file.h"

#include <libexif/exif-data.h>
#include <stb_image.h>

#include <algorithm>
#include <array>
#include <memory>

// Debian's build of the resizer asserts that a filter's weights sum to about 1 before it normalises
// them, which a triangle's do not at sizes such as 303 to 224. So it is compiled here.
#define STBIR_ASSERT(condition) static_cast<void>(sizeof(condition))
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stb_image_resize.h>

namespace hone {
namespace {

constexpr std::string_view kJpegStart = "\xff\xd8\xff";
constexpr std::string_view kPngStart = "\x89PNG\r\n\x1a\n";
constexpr std::string_view kExifStart("Exif\0\0", 6);

// How to walk the stored pixels to see them upright.
struct Orientation {
  bool transposed;
  bool from_bottom;
  bool from_right;
};

// By the value of EXIF's tag, from 1.
constexpr std::array<Orientation, 8> kOrientations = {{{false, false, false},
                                                       {false, false, true},
                                                       {false, true, true},
                                                       {false, true, false},
                                                       {true, false, false},
                                                       {true, true, false},
                                                       {true, true, true},
                                                       {true, false, true}}};

const stbi_uc* BytesOf(std::string_view text) {
  return reinterpret_cast<const stbi_uc*>(text.data());
}

size_t BigEndian(std::string_view bytes) {
  size_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8U | byte;
  return number;
}

std::string ExifOfPng(std::string_view file) {
  constexpr size_t kChunkFrame = 12;  // Length and type before the data, and a checksum after it.
  for (size_t at = kPngStart.size(); at + kChunkFrame <= file.size();) {
    const size_t length = BigEndian(file.substr(at, 4));
    if (file.substr(at + 4, 4) == "eXIf") {
      return std::string(kExifStart).append(file.substr(at + 8, length));
    }
    at += kChunkFrame + length;
  }
  return "";
}

// libexif's own search gives up at segments that it does not know.
std::string ExifOfJpeg(std::string_view file) {
  for (size_t at = 2; at + 4 <= file.size() && file[at] == '\xff';) {
    const size_t length = BigEndian(file.substr(at + 2, 2));
    const std::string_view data = file.substr(at + 4, length - 2);
    if (data.starts_with(kExifStart)) return std::string(data);
    at += 2 + length;
  }
  return "";
}

Orientation OrientationOf(std::string_view file) {
  const std::string block = file.starts_with(kPngStart) ? ExifOfPng(file) : ExifOfJpeg(file);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(BytesOf(block), block.size()), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  const size_t value = entry != nullptr && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                           ? exif_get_short(entry->data, exif_data_get_byte_order(exif.get()))
                           : 1;
  return kOrientations[value >= 1 && value <= kOrientations.size() ? value - 1 : 0];
}

Status Undecodable() {
  const char* reason = stbi_failure_reason();
  return BadInput("the image is truncated, damaged or of a kind that is not supported ({})",
                  reason != nullptr ? reason : "no reason given");
}

// The pixels as they are stored, stretched to `shape`.
StatusOr<Tensor> Decode(const std::string& file, const Shape& shape) {
  const auto size = static_cast<int>(file.size());
  const auto channels = static_cast<int>(shape[2]);
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  // On a bad header the load fails too, and with the better reason.
  if (stbi_info_from_memory(BytesOf(file), size, &width, &height, &stored_channels) != 0 &&
      (int64_t{width} * height > kMaxImagePixels || std::max(width, height) > kMaxImageSide)) {
    return BadInput("the image is {}x{}, and the limit is {} pixels, {} on a side", width, height,
                    kMaxImagePixels, kMaxImageSide);
  }
  stbi_convert_iphone_png_to_rgb(1);
  const std::unique_ptr<stbi_us, void (*)(void*)> stored(
      stbi_load_16_from_memory(BytesOf(file), size, &width, &height, &stored_channels, channels),
      stbi_image_free);
  if (!stored) return Undecodable();
  std::vector<stbi_us> resized(ElementCount(shape));
  if (stbir_resize_uint16_generic(stored.get(), width, height, 0, resized.data(),
                                  static_cast<int>(shape[1]), static_cast<int>(shape[0]), 0,
                                  channels, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                                  STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr) == 0) {
    return Failure("out of memory");
  }
  std::vector<float> pixels(resized.size());
  std::ranges::transform(resized, pixels.begin(),
                         [](stbi_us value) { return static_cast<float>(value) / 257; });
  return Tensor::Of(DType::kFloat32, shape, pixels);
}

}  // namespace

bool IsImage(std::string_view start) {
  return start.starts_with(kJpegStart) || start.starts_with(kPngStart);
}

StatusOr<Tensor> ReadImage(const Path& path, const Shape& shape) {
  HONE_ASSIGN_OR_RETURN(const std::string file, ReadFile(path, 0, INT32_MAX));
  const Orientation orientation = OrientationOf(file);
  const Shape axes = orientation.transposed ? Shape{1, 0, 2} : Shape{0, 1, 2};
  const StatusOr<Tensor> stored = Decode(file, Permuted(shape, axes));
  HONE_RETURN_IF_ERROR(Annotate(stored.status(), path.string()));
  Shape strides = DenseStrides(stored->shape());
  int64_t start = 0;
  for (const int axis : {0, 1}) {
    if (!(axis == 0 ? orientation.from_bottom : orientation.from_right)) continue;
    start += (stored->shape()[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  return stored->Gathered(shape, Permuted(strides, axes), start);
}

}  // namespace hone
