#include "compiler/graph/stage.h"

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "base/overloaded.h"
#include "compiler/graph/quantization.h"

namespace hone {
namespace {

constexpr int64_t kMaxWindowParameter = int64_t{1} << 24;

std::string Pair(int64_t height, int64_t width) {
  return height == width ? std::to_string(height) : fmt::format("{}x{}", height, width);
}

std::string DescribeWindows(const Window& h, const Window& w) {
  std::string text = fmt::format("kernel={}x{}", h.kernel, w.kernel);
  if (h.stride != 1 || w.stride != 1) text += ",stride=" + Pair(h.stride, w.stride);
  if (h.pad_begin != h.pad_end || w.pad_begin != w.pad_end) {
    text += fmt::format(",pad={}x{}x{}x{}", h.pad_begin, w.pad_begin, h.pad_end, w.pad_end);
  } else if (h.pad_begin != 0 || w.pad_begin != 0) {
    text += ",pad=" + Pair(h.pad_begin, w.pad_begin);
  }
  if (h.dilation != 1 || w.dilation != 1) text += ",dilation=" + Pair(h.dilation, w.dilation);
  if (h.ceil_mode || w.ceil_mode) text += ",ceil=1";
  return text;
}

std::string DescribeImage(const Shape& image) {
  return (image[0] == 1 ? "" : fmt::format("n={},", image[0])) +
         fmt::format("c={},h={},w={}", image[1], image[2], image[3]);
}

const char* Name(Pool::Kind kind) {
  switch (kind) {
    case Pool::Kind::kMax:
      return "maxpool";
    case Pool::Kind::kAverage:
      return "avgpool";
    case Pool::Kind::kAverageWithPadding:
      return "avgpool_with_padding";
  }
  return "";
}

Status CheckImages(const Anchor& anchor, const Window& h, const Window& w) {
  HONE_RETURN_IF_ERROR(Annotate(h.Check(), "height"));
  HONE_RETURN_IF_ERROR(Annotate(w.Check(), "width"));
  Shape padded = InputImage(anchor);
  if (padded[kBatchAxis] < 1 || padded[kChannelAxis] < 1) {
    return BadInput("the input {} is empty", ToString(padded));
  }
  padded[kHeightAxis] += h.pad_begin + h.pad_end;
  padded[kWidthAxis] += w.pad_begin + w.pad_end;
  HONE_RETURN_IF_ERROR(CheckShape(padded));
  return CheckShape(OutputImage(anchor));
}

}  // namespace

int64_t Window::output() const {
  const int64_t room = input + pad_begin + pad_end - span();
  if (!ceil_mode) return room < 0 ? 0 : room / stride + 1;
  const int64_t count = room <= -stride ? 0 : CeilDiv(room, stride) + 1;
  return (count - 1) * stride >= input + pad_begin ? count - 1 : count;
}

Status Window::CheckParameters() const {
  if (std::min({input, kernel, stride, dilation}) < 1 || std::min(pad_begin, pad_end) < 0) {
    return BadInput("size, kernel, stride and dilation must be positive, and pads not negative");
  }
  if (std::max({input, kernel, stride, dilation, pad_begin, pad_end}) > kMaxWindowParameter) {
    return BadInput("size, kernel, stride, dilation and pads are limited to {}",
                    kMaxWindowParameter);
  }
  return OkStatus();
}

Status Window::Check() const {
  HONE_RETURN_IF_ERROR(CheckParameters());
  if (output() < 1) {
    return BadInput("a window of {} does not fit in a padded input of {}", span(),
                    input + pad_begin + pad_end);
  }
  return OkStatus();
}

Shape InputImage(const Anchor& anchor) {
  return std::visit(
      Overloaded{[](const Map&) { return Shape{}; }, [](const Reduce& op) { return op.input; },
                 [](const Routine&) { return Shape{}; },
                 [](const auto& op) {
                   return Shape{op.batch, op.channels, op.height.input, op.width.input};
                 }},
      anchor);
}

Shape OutputImage(const Anchor& anchor) {
  return std::visit(
      Overloaded{[](const Map&) { return Shape{}; }, [](const Reduce& op) { return op.output; },
                 [](const Routine&) { return Shape{}; },
                 [](const Conv& op) {
                   return Shape{op.batch, op.filters, op.height.output(), op.width.output()};
                 },
                 [](const Pool& op) {
                   return Shape{op.batch, op.channels, op.height.output(), op.width.output()};
                 }},
      anchor);
}

Status CheckAnchor(const Anchor& anchor) {
  return std::visit(
      Overloaded{[](const Map&) { return OkStatus(); }, [](const Routine&) { return OkStatus(); },
                 [](const Reduce& op) {
                   if (op.input.size() != op.output.size() ||
                       Broadcast(op.input, op.output).value_or(Shape{-1}) != op.input) {
                     return BadInput("{} does not reduce to {}", ToString(op.input),
                                     ToString(op.output));
                   }
                   return CheckShape(op.input);
                 },
                 [&](const Conv& op) {
                   if (op.groups < 1 || op.filters < 1 || op.channels % op.groups != 0 ||
                       op.filters % op.groups != 0) {
                     return BadInput("{} input and {} output channels do not form {} groups",
                                     op.channels, op.filters, op.groups);
                   }
                   HONE_RETURN_IF_ERROR(CheckImages(anchor, op.height, op.width));
                   return CheckShape(op.weight_shape());
                 },
                 [&](const Pool& op) { return CheckImages(anchor, op.height, op.width); }},
      anchor);
}

std::string ToString(const Anchor& anchor) {
  return std::visit(
      Overloaded{[](const Map&) { return std::string("elementwise"); },
                 [](const Routine& op) { return ToString(op); },
                 [](const Reduce& op) {
                   constexpr std::array kNames = {"sum", "product", "max", "min"};
                   return fmt::format("{} {} to {}", kNames.at(static_cast<size_t>(op.kind) - 1),
                                      ToString(op.input), ToString(op.output));
                 },
                 [&](const Conv& op) {
                   return fmt::format("{},k={},{}{}", DescribeImage(InputImage(anchor)), op.filters,
                                      DescribeWindows(op.height, op.width),
                                      op.groups == 1 ? "" : fmt::format(",groups={}", op.groups));
                 },
                 [&](const Pool& op) {
                   return fmt::format("{} {},{}", Name(op.kind), DescribeImage(InputImage(anchor)),
                                      DescribeWindows(op.height, op.width));
                 }},
      anchor);
}

Shape AsImage(const Shape& values, int64_t missing) {
  HONE_CHECK(values.size() >= 2 && values.size() <= kImageRank);
  Shape image = values;
  image.insert(image.begin() + kHeightAxis, kImageRank - values.size(), missing);
  return image;
}

Shape FromImage(const Shape& image, size_t rank) {
  Shape values = image;
  values.erase(values.begin() + kHeightAxis, values.end() - (static_cast<int64_t>(rank) - 2));
  return values;
}

bool Stage::Admits(const Formula& formula) const {
  if (formula.Uses(Formula::Op::kTable) && !integer()) return false;
  if (!windowed()) return elementwise() || !formula.Uses(Formula::Op::kAt);
  return integer() || std::holds_alternative<Pool>(anchor) ? IsRequantization(formula)
                                                           : formula.IsSmooth();
}

std::string ToString(const Stage& stage) {
  if (stage.elementwise()) return ToString(stage.epilogue);
  if (std::holds_alternative<Routine>(stage.anchor)) return ToString(stage.anchor);
  return fmt::format("{}{} of {}{} then {}", stage.weights < 0 ? "" : "conv ",
                     ToString(stage.anchor), ToString(stage.prologue),
                     stage.weights < 0 ? "" : fmt::format(" with in{}", stage.weights),
                     ToString(stage.epilogue));
}

}  // namespace hone
