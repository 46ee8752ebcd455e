// A formula over tensors of any strides, which includes copies between layouts.
#include <algorithm>
#include <numeric>

#include "compiler/templates/blocking.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

// The same work with axes in the output's memory order, joined wherever every operand allows.
Workload Collapsed(const Workload& workload) {
  std::vector<size_t> order(workload.output.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t axis) { return workload.output.shape[axis] == 1; });
  std::ranges::sort(order, std::greater(),
                    [&](size_t axis) { return workload.output.strides[axis]; });

  std::vector<Operand> before = workload.inputs;
  before.push_back(workload.output);
  std::vector<Operand> after(before.size(), {DType::kFloat32, {1}, {0}});
  for (const size_t axis : order) {
    const int64_t extent = workload.output.shape[axis];
    const bool joins =
        std::ranges::equal(before, after, [&](const Operand& old, const Operand& now) {
          return now.strides.back() == extent * old.strides[axis];
        });
    for (size_t index = 0; index < after.size(); ++index) {
      after[index].shape.push_back(joins ? std::exchange(after[index].shape.back(), 1) * extent
                                         : extent);
      after[index].strides.push_back(before[index].strides[axis]);
    }
  }
  Workload result = workload;
  result.output = after.back();
  result.inputs.assign(after.begin(), after.end() - 1);
  return result;
}

class Elementwise {
 public:
  struct Knobs {};

  static constexpr const char* kName = "elementwise";
  static constexpr std::array<Knob<Knobs>, 0> kKnobs = {};

  static bool Applies(const Workload& workload) { return workload.stage().elementwise(); }

  Elementwise(const Workload& workload, const Setting& setting)
      : workload_(Collapsed(workload)), setting_(setting), lanes_(setting.target.lanes()) {}

  static std::vector<Knobs> Space() { return {{}}; }
  static const char* Objection(const Knobs& /*k*/) { return nullptr; }

  Cost Estimate(const Knobs& /*k*/) const {
    return {.arithmetic = static_cast<double>(ElementCount(workload_.output.shape)) *
                          (1 + OperationCount(workload_.stage().epilogue)) /
                          (lanes_ * setting_.threads)};
  }

  Implementation Generate(const Knobs& /*k*/) const {
    constexpr int64_t kRunFloats = 1024;
    const Shape& shape = workload_.output.shape;
    const std::optional<size_t> across = TransposedAxis();
    // An item is a run along the last axis, or a square to transpose.
    Shape item(shape.size(), 1);
    item.back() = across ? lanes_ : kRunFloats;
    if (across) item[*across] = lanes_;
    Shape grid(shape.size());
    std::ranges::transform(shape, item, grid.begin(), CeilDiv);
    const int64_t parts = StreamingParts(setting_, ElementCount(grid), ElementCount(shape));
    return {{{MakePhase(across ? "transpose" : "elementwise", workload_.inputs.size(), parts,
                        [&](Builder& b, const Expr& part) {
                          const Range items = Share(b, part, parts, ElementCount(grid));
                          b.For(items.begin, items.end, [&](const Expr& index) {
                            Point origin = Unflatten(b, index, grid);
                            for (size_t axis = 0; axis < origin.size(); ++axis)
                              origin[axis] = b.Let(origin[axis] * item[axis]);
                            if (across) {
                              EmitSquare(b, origin, *across);
                            } else {
                              EmitRun(b, origin, kRunFloats);
                            }
                          });
                        })}}};
  }

 private:
  // For a plain copy whose input is contiguous along another axis than its output, that axis.
  std::optional<size_t> TransposedAxis() const {
    const Shape& shape = workload_.output.shape;
    if (workload_.stage().epilogue != Formula::Input(0) || workload_.output.strides.back() != 1)
      return {};
    for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
      if (workload_.inputs[0].strides[axis] == 1 && shape[axis] > 1) return axis;
    }
    return std::nullopt;
  }

  void EmitRun(Builder& b, const Point& origin, int64_t run) const {
    const int64_t extent = workload_.output.shape.back();
    const Site site =
        Site::Epilogue(b, workload_, lanes_, origin, static_cast<int>(origin.size()) - 1);
    b.For((Min(extent - origin.back(), run) + (lanes_ - 1)) / lanes_, [&](const Expr& vector) {
      Point step(origin.size());
      step.back() = vector * lanes_;
      site.Store(step, b.Let(ActiveLanes(origin.back() + step.back(), extent, lanes_, lanes_)));
    });
  }

  // Interleaving the two halves of the rows, log2(lanes) times over, transposes a square.
  void EmitSquare(Builder& b, const Point& origin, size_t across) const {
    const Operand& input = workload_.inputs[0];
    const Operand& output = workload_.output;
    Expr from = b.argument(0);
    Expr to = b.argument(1);
    for (size_t axis = 0; axis < origin.size(); ++axis) {
      from = b.Let(from + origin[axis] * input.strides[axis]);
      to = b.Let(to + origin[axis] * output.strides[axis]);
    }
    const Expr height = b.Let(ActiveLanes(origin.back(), output.shape.back(), lanes_, lanes_));
    const Expr width = b.Let(ActiveLanes(origin[across], output.shape[across], lanes_, lanes_));
    std::vector<Expr> rows(lanes_);
    for (int64_t row = 0; row < lanes_; ++row) {
      rows[row] =
          b.Let(Select(row < height, ir::Load(from + row * input.strides.back(), {lanes_, width}),
                       ir::Constant(0, lanes_)));
    }
    for (int round = 1; round < lanes_; round *= 2) {
      const std::vector<Expr> old = rows;
      for (int row = 0; row < lanes_; ++row) {
        rows[row] = b.Let(Interleave(old[row / 2], old[row / 2 + lanes_ / 2], row % 2 == 1));
      }
    }
    for (int64_t row = 0; row < lanes_; ++row) {
      b.If(row < width,
           [&] { b.Store(to + row * output.strides[across], rows[row], {lanes_, height}); });
    }
  }

  const Workload workload_;
  const Setting& setting_;
  const int lanes_;
};

}  // namespace

Template ElementwiseTemplate() { return TemplateFor<Elementwise>::Get(); }

}  // namespace hone
