#include "cli/npy.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace hone {
namespace {

constexpr size_t kMaxHeaderBytes = 1 << 16;

struct Header {
  std::string descr;
  bool fortran_order;
  Shape shape;
};

StatusOr<std::string> ReadExactly(const EntryReader& read, size_t size) {
  // A header may promise more than there is, so the room grows with what has come.
  constexpr size_t kFirstRoom = size_t{1} << 26;
  std::string bytes;
  for (size_t done = 0; done < size;) {
    if (done == bytes.size()) bytes.resize(std::min(size, std::max(kFirstRoom, 4 * done)));
    HONE_ASSIGN_OR_RETURN(const size_t count, read(&bytes[done], bytes.size() - done));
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
  HONE_ASSIGN_OR_RETURN(const std::string start, ReadExactly(read, kNpyMagic.size() + 2));
  if (!start.starts_with(kNpyMagic)) return BadInput("it is not a NumPy array");
  HONE_ASSIGN_OR_RETURN(const std::string length_bytes,
                        ReadExactly(read, start[kNpyMagic.size()] == 1 ? 2 : 4));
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

// The shape that samples of `sample` would have, in an array like `actual`.
Shape AsStack(Shape sample, const Shape& actual) {
  if (actual.size() > sample.size()) sample.insert(sample.begin(), 1);
  if (actual.size() == sample.size() && !actual.empty())
    sample[0] = std::max<int64_t>(actual[0], 1);
  return sample;
}

template <typename Stored>
Tensor Widened(const Shape& shape, const std::string& bytes) {
  const auto* first = reinterpret_cast<const Stored*>(bytes.data());
  return Tensor::Of(DType::kInt64, shape, Shape(first, first + ElementCount(shape)));
}

struct Element {
  // NumPy's kind and size in bytes.
  std::string_view code;
  DType dtype;
  // For a type that tensors do not have.
  Tensor (*widen)(const Shape&, const std::string&) = nullptr;

  int64_t size() const { return code[1] - '0'; }
};

constexpr std::array<Element, 12> kElements = {{{"f2", DType::kFloat16},
                                                {"f4", DType::kFloat32},
                                                {"f8", DType::kFloat64},
                                                {"b1", DType::kBool},
                                                {"i1", DType::kInt8},
                                                {"u1", DType::kUint8},
                                                {"i4", DType::kInt32},
                                                {"i8", DType::kInt64},
                                                {"i2", DType::kInt64, Widened<int16_t>},
                                                {"u2", DType::kInt64, Widened<uint16_t>},
                                                {"u4", DType::kInt64, Widened<uint32_t>},
                                                {"u8", DType::kInt64, Widened<uint64_t>}}};

std::string DescrOf(DType dtype) {
  const Element& element = *std::ranges::find(kElements, dtype, &Element::dtype);
  return fmt::format("{}{}", element.size() == 1 ? '|' : '<', element.code);
}

StatusOr<Element> ElementFor(const std::string& descr, DType wanted) {
  const auto* element = std::ranges::find_if(kElements, [&](const Element& candidate) {
    return descr.find_first_of("<>|=") == 0 && descr.substr(1) == candidate.code;
  });
  if (element != kElements.end() &&
      (!IsFloat(wanted) || IsFloat(element->dtype) || element->dtype == DType::kBool)) {
    return *element;
  }
  return BadInput("it has dtype '{}', but the model takes {}; convert it{}", descr, Name(wanted),
                  IsFloat(wanted) ? ", and scale it as the model expects" : "");
}

// `bytes` are in this machine's order.
StatusOr<Tensor> Decode(const Element& element, const Shape& shape, std::string bytes) {
  if (element.dtype == DType::kBool) {
    for (char& byte : bytes) byte = static_cast<char>(byte != 0);
  }
  if (element.widen == nullptr) return Tensor({element.dtype, shape}, std::move(bytes));
  Tensor tensor = element.widen(shape, bytes);
  for (const int64_t value : tensor.values<int64_t>()) {
    if (value < 0 && element.code == "u8") {
      return BadInput("it holds {}, which is too large", static_cast<uint64_t>(value));
    }
  }
  return tensor;
}

StatusOr<Tensor> Convert(const Tensor& tensor, DType dtype) {
  if (tensor.type().dtype == dtype) return tensor;
  const TensorType type = {dtype, tensor.shape()};
  const bool from_float = IsFloat(tensor.type().dtype);
  Tensor result = from_float ? Tensor::FromDoubles(type, tensor.ToDoubles())
                             : Tensor::FromWholes(type, tensor.ToWholes());
  for (int64_t index = 0, count = ElementCount(type.shape); index < count; ++index) {
    const double before = tensor.Real(index);
    const double after = result.Real(index);
    if (IsFloat(dtype) ? std::isinf(after) != std::isinf(before) : after != before) {
      return BadInput("it holds {}, but the model takes {}, which cannot hold that",
                      from_float ? fmt::to_string(before) : fmt::to_string(tensor.Whole(index)),
                      Name(dtype));
    }
  }
  return result;
}

}  // namespace

StatusOr<Tensor> ReadNpy(const EntryReader& read, TensorType wanted, bool stacked) {
  HONE_ASSIGN_OR_RETURN(const Header header, ReadHeader(read));
  if (stacked) {
    HONE_RETURN_IF_ERROR(CheckShape(header.shape));
    wanted.shape = AsStack(wanted.shape, header.shape);
  }
  HONE_ASSIGN_OR_RETURN(const Element element, ElementFor(header.descr, wanted.dtype));
  HONE_RETURN_IF_ERROR(CheckShapeFits(header.shape, wanted.shape));
  const int64_t size = element.size();
  HONE_ASSIGN_OR_RETURN(std::string bytes, ReadExactly(read, ElementCount(wanted.shape) * size));
  // Reading to the end is what checks a zip entry's checksum.
  char beyond = 0;
  HONE_RETURN_IF_ERROR(read(&beyond, 1).status());
  for (auto first = bytes.begin(); header.descr[0] == '>' && first != bytes.end(); first += size) {
    std::reverse(first, first + size);
  }
  HONE_ASSIGN_OR_RETURN(Tensor tensor, Decode(element, wanted.shape, std::move(bytes)));
  if (header.fortran_order) {
    Shape strides = DenseStrides(Shape(wanted.shape.rbegin(), wanted.shape.rend()));
    std::ranges::reverse(strides);
    tensor = tensor.Gathered(wanted.shape, strides);
  }
  return Convert(tensor, wanted.dtype);
}

std::string NpyFile(const Tensor& tensor) {
  constexpr size_t kAlignment = 64;
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   DescrOf(tensor.type().dtype), fmt::join(tensor.shape(), ", "),
                                   tensor.shape().size() == 1 ? "," : "");
  header.append(kAlignment - (kNpyMagic.size() + 4 + header.size() + 1) % kAlignment, ' ')
      .push_back('\n');
  const std::string preamble = {1, 0, static_cast<char>(header.size()),
                                static_cast<char>(header.size() >> 8)};
  return std::string(kNpyMagic) + preamble + header + tensor.bytes();
}

}  // namespace hone
