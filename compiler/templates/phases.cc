#include "compiler/templates/phases.h"

#include "compiler/program/layout.h"
#include "compiler/templates/blocking.h"

namespace hone {

Workload WithoutStrides(const Workload& workload) {
  const Conv& original = *workload.conv();
  if (original.height.stride * original.width.stride == 1) return workload;
  Workload split = workload;
  Stage& stage = split.stages[0];
  Conv& conv = std::get<Conv>(stage.anchor);
  for (Window* window : {&conv.height, &conv.width}) {
    const int64_t kernel = CeilDiv(window->kernel, window->stride);
    conv.channels *= window->stride;
    *window = {window->output() + kernel - 1, kernel};
  }
  stage.prologue = Formula::Input(0);
  split.inputs[0] = Arrange({DType::kFloat32, InputImage(conv)}, ChannelsLast(kImageRank), true);
  return split;
}

Phase SplitPhases(const Workload& original, const Workload& split, const Setting& setting) {
  const Conv& conv = *original.conv();
  const Window& h = conv.height;
  const Window& w = conv.width;
  const Operand& image = split.inputs[0];
  const int lanes = setting.target.lanes();
  const int64_t rows = image.shape[kHeightAxis];
  const int64_t columns = image.shape[kWidthAxis];
  const int64_t lines = conv.batch * rows;
  const int64_t parts = StreamingParts(setting, lines, ElementCount(image.shape));
  // One input pixel, or zeros for one of the padding.
  const auto copy = [&](Builder& b, const Point& from, const Expr& to) {
    const auto store = [&](const auto& value) {
      ForEachVector(b, conv.channels, lanes, [&](const Expr& channel, int64_t count) {
        b.Store(to + channel, value(channel, count), {lanes, count});
      });
    };
    b.If(
        And(IsInside(h, from[kHeightAxis], rows * h.stride),
            IsInside(w, from[kWidthAxis], columns * w.stride)),
        [&] {
          const Site input = Site::Prologue(b, original, lanes, from);
          store([&](const Expr& channel, int64_t count) {
            return input.Value({0, channel, 0, 0}, count);
          });
        },
        [&] { store([&](const Expr&, int64_t) { return ir::Constant(0, lanes); }); });
  };
  return MakePhase("split", original.inputs.size(), parts, [&](Builder& b, const Expr& part) {
    const Range own = Share(b, part, parts, lines);
    b.For(own.begin, own.end, [&](const Expr& line) {
      const Point at = Unflatten(b, line, {conv.batch, rows});
      b.For(columns, [&](const Expr& column) {
        const Expr pixel =
            b.Let(SharedMemory(b, original) + at[0] * image.strides[kBatchAxis] +
                  at[1] * image.strides[kHeightAxis] + column * image.strides[kWidthAxis]);
        ForEachIndex({h.stride, w.stride}, [&](const Shape& phase) {
          copy(b,
               {at[0], 0, b.Let(h.Source<Expr>(at[1], phase[0])),
                b.Let(w.Source<Expr>(column, phase[1]))},
               pixel + (phase[0] * w.stride + phase[1]) * conv.channels);
        });
      });
    });
  });
}

double CyclesToSplit(const Workload& original, const Workload& split, const Setting& setting) {
  constexpr double kBarrierCycles = 1500;
  const Conv& conv = *original.conv();
  const int64_t pixels = ElementCount(split.inputs[0].shape) / conv.channels;
  const int64_t vectors = CeilDiv(conv.channels, setting.target.lanes());
  const double each =
      6 + static_cast<double>(vectors) * (10 + OperationCount(original.stage().prologue) / 2);
  return static_cast<double>(pixels) * each / setting.threads + kBarrierCycles;
}

void ForEachPhase(const Conv& original, const PackingSite& site, int lanes,
                  const std::function<void(const PackingSite&)>& fill) {
  const Window& h = original.height;
  const Window& w = original.width;
  ForEachIndex({h.stride, w.stride}, [&](const Shape& phase) {
    const auto load_tap = [&](const Expr& y, const Expr& x) {
      const Expr row = y * h.stride + phase[0];
      const Expr column = x * w.stride + phase[1];
      return Select(And(row < h.kernel, column < w.kernel), site.load_tap(row, column),
                    ir::Constant(0, lanes));
    };
    fill({site.channel + (phase[0] * w.stride + phase[1]) * original.channels, load_tap,
          site.store_row});
  });
}

}  // namespace hone
