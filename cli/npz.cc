#include "cli/npz.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "cli/archive.h"

namespace hone {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 1 << 16;

struct Header {
  std::string descr;
  bool fortran_order;
  Shape shape;
};

StatusOr<std::string> ReadExactly(const EntryReader& read, size_t size) {
  std::string bytes(size, '\0');
  for (size_t done = 0; done < size;) {
    HONE_ASSIGN_OR_RETURN(const size_t count, read(&bytes[done], size - done));
    if (count == 0) return BadInput("it is truncated");
    done += count;
  }
  return bytes;
}

// The text between `open` and `close` after `key`, in a Python dictionary.
std::string Field(const std::string& text, const std::string& key, char open, char close) {
  const size_t start = text.find(open, text.find(':', text.find("'" + key + "'")));
  return start == std::string::npos
             ? "?"
             : text.substr(start + 1, text.find(close, start + 1) - start - 1);
}

StatusOr<Header> ReadHeader(const EntryReader& read) {
  HONE_ASSIGN_OR_RETURN(const std::string start, ReadExactly(read, kMagic.size() + 2));
  if (!start.starts_with(kMagic)) return BadInput("it is not a NumPy array");
  HONE_ASSIGN_OR_RETURN(const std::string length_bytes,
                        ReadExactly(read, start[kMagic.size()] == 1 ? 2 : 4));
  uint32_t length = 0;
  length_bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
  if (length > kMaxHeaderBytes) return BadInput("its header is damaged");
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadExactly(read, length));
  Header header = {Field(text, "descr", '\'', '\''),
                   Field(text, "fortran_order", ':', ',').find("True") != std::string::npos,
                   {}};
  for (const auto extent : absl::StrSplit(Field(text, "shape", '(', ')'), absl::ByAnyChar(",L"),
                                          absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(extent, &header.shape.emplace_back()))
      return BadInput("its header is damaged");
  }
  return header;
}

Status CheckShapeFits(const Shape& actual, const Shape& wanted) {
  if (actual == wanted) return OkStatus();
  const char* hint = "";
  if (std::ranges::is_permutation(actual, wanted)) {
    hint = "; the axes are in another order, so transpose it";
  } else if (WithRank(actual, wanted.size()) == wanted) {
    hint = "; add the batch axis";
  }
  return BadInput("it has shape {}, but the model takes {}{}", ToString(actual), ToString(wanted),
                  hint);
}

float HalfToFloat(uint16_t half) {
  const int exponent = half >> 10 & 0x1f;
  const auto fraction = static_cast<float>(half & 0x3ff);
  float value =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0x1f) value = fraction == 0 ? INFINITY : NAN;
  return half >> 15 != 0 ? -value : value;
}

StatusOr<Tensor> ReadArray(const EntryReader& read, const TensorType& wanted) {
  HONE_ASSIGN_OR_RETURN(const Header header, ReadHeader(read));
  const std::string kind = header.descr.empty() ? "" : header.descr.substr(1);
  if (kind != "f2" && kind != "f4" && kind != "f8") {
    return BadInput(
        "it has dtype '{}', but the model takes float32; convert it, and scale it as the model "
        "expects",
        header.descr);
  }
  HONE_RETURN_IF_ERROR(CheckShapeFits(header.shape, wanted.shape));
  const int64_t size = kind[1] - '0';
  HONE_ASSIGN_OR_RETURN(std::string bytes, ReadExactly(read, ElementCount(wanted.shape) * size));
  // Reading to the end is what checks a zip entry's checksum.
  char beyond = 0;
  HONE_RETURN_IF_ERROR(read(&beyond, 1).status());
  for (auto element = bytes.begin(); header.descr[0] == '>' && element != bytes.end();
       element += size) {
    std::reverse(element, element + size);
  }
  std::vector<float> values(ElementCount(wanted.shape));
  if (size == 2)
    std::transform(reinterpret_cast<const uint16_t*>(bytes.data()),
                   reinterpret_cast<const uint16_t*>(bytes.data()) + values.size(), values.begin(),
                   HalfToFloat);
  if (size == 4)
    std::copy_n(reinterpret_cast<const float*>(bytes.data()), values.size(), values.begin());
  if (size == 8)
    std::copy_n(reinterpret_cast<const double*>(bytes.data()), values.size(), values.begin());
  Tensor tensor = Tensor::Of(DType::kFloat32, wanted.shape, values);
  if (!header.fortran_order) return tensor;
  Shape strides = DenseStrides(Shape(wanted.shape.rbegin(), wanted.shape.rend()));
  std::ranges::reverse(strides);
  return tensor.Gathered(wanted.shape, strides);
}

// Zip readers turn '\' into '/', so a name that matches exactly wins, and one that differs only
// that way comes next.
std::optional<size_t> MatchInput(const std::string& key, const std::vector<NamedType>& wanted,
                                 const std::vector<std::optional<Tensor>>& found) {
  for (const bool exact : {true, false}) {
    for (size_t index = 0; index < wanted.size(); ++index) {
      std::string name = wanted[index].name;
      if (!exact) std::ranges::replace(name, '\\', '/');
      if (name == key && !found[index]) return index;
    }
  }
  size_t position = 0;
  if (key.starts_with("arr_") && absl::SimpleAtoi(key.substr(4), &position) &&
      position < wanted.size() && !found[position]) {
    return position;
  }
  return std::nullopt;
}

StatusOr<std::vector<Tensor>> Read(const Descriptor& file, bool single,
                                   const std::vector<NamedType>& wanted) {
  std::vector<std::optional<Tensor>> found(wanted.size());
  std::vector<std::string> keys;
  const auto visit = [&](const std::string& name, const EntryReader& read) {
    const std::string& key =
        keys.emplace_back(name.ends_with(".npy") ? name.substr(0, name.size() - 4) : name);
    const std::optional<size_t> index = MatchInput(key, wanted, found);
    if (!index) return OkStatus();
    const StatusOr<Tensor> tensor = ReadArray(read, wanted[*index].type);
    if (tensor.ok()) found[*index] = *tensor;
    return Annotate(tensor.status(), fmt::format("the array for input '{}'", wanted[*index].name));
  };
  HONE_RETURN_IF_ERROR(single ? visit("arr_0", ReaderOf(file))
                              : ReadArchive(file, ArchiveFormat::kZip, visit));
  std::vector<Tensor> tensors;
  std::vector<std::string> names;
  for (size_t index = 0; index < wanted.size(); ++index) {
    names.push_back(wanted[index].name);
    if (const std::optional<Tensor>& tensor = found[index]) tensors.push_back(*tensor);
  }
  if (tensors.size() != wanted.size() || keys.size() != wanted.size()) {
    return BadInput("its arrays are named '{}', but the model's inputs are '{}'",
                    fmt::join(keys, "', '"), fmt::join(names, "', '"));
  }
  return tensors;
}

std::string NpyFile(const Tensor& tensor) {
  constexpr size_t kAlignment = 64;
  std::string header =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}{}), }}",
                  fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  header.append(kAlignment - (kMagic.size() + 4 + header.size() + 1) % kAlignment, ' ')
      .push_back('\n');
  const std::string preamble = {1, 0, static_cast<char>(header.size()),
                                static_cast<char>(header.size() >> 8)};
  return std::string(kMagic) + preamble + header + tensor.bytes();
}

}  // namespace

StatusOr<std::vector<Tensor>> ReadInputs(const Path& path, const std::vector<NamedType>& wanted) {
  HONE_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(path));
  HONE_ASSIGN_OR_RETURN(const std::string start, ReadFile(path, 0, kMagic.size()));
  StatusOr<std::vector<Tensor>> tensors = Read(file, start == kMagic, wanted);
  HONE_RETURN_IF_ERROR(Annotate(tensors.status(), path.string()));
  return tensors;
}

std::string OutputKey(size_t index) { return fmt::format("output_{}", index); }

Status CheckOutputsPath(const Path& path, const Path& inputs) {
  HONE_RETURN_IF_ERROR(CheckWritable(path));
  const std::string start = ReadFile(path, 0, 2).value_or("");
  if (!start.empty() && start != "PK" && path.extension() != ".npz") {
    return BadInput("--output {} exists, and is not an npz file; choose another name",
                    path.string());
  }
  std::error_code unknown;
  return std::filesystem::equivalent(path, inputs, unknown)
             ? BadInput("--output would replace --inputs")
             : OkStatus();
}

Status WriteOutputs(const Path& path, const std::vector<Tensor>& tensors) {
  std::vector<std::string> files(tensors.size());
  std::vector<ArchiveEntry> entries;
  for (size_t index = 0; index < tensors.size(); ++index) {
    files[index] = NpyFile(tensors[index]);
    entries.push_back({OutputKey(index) + ".npy", files[index]});
  }
  return ReplaceFile(path, [&](int fd) { return WriteArchive(fd, ArchiveFormat::kZip, entries); });
}

}  // namespace hone
