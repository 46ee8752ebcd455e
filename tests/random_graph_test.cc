// Random graphs of views, formulas, reductions and convs: the passes, the layouts and the kernels
// together must give what the reference gives for the graph as it was built.
#include <cmath>

#include "base/numbers.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/window.h"
#include "compiler/reference/interpreter.h"
#include "tests/support/any_target.h"
#include "tests/support/dice.h"

namespace hone {
namespace {

class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed) : dice_(seed) {}

  Graph Build(int chains, int steps) && {
    for (int chain = 0; chain < chains; ++chain) {
      Shape shape(dice_.Between(2, 4));
      for (int64_t& extent : shape) extent = dice_.Pick({1, 2, 2, 3, 4, 6});
      shape[dice_.Between(0, std::ssize(shape) - 1)] = dice_.Pick({8, 16, 18, 35, 256});
      values_ = {Input(shape)};
      for (int step = 0; step < steps; ++step) {
        const ValueId next = Step(dice_.OneIn(5) ? dice_.Pick(values_) : values_.back());
        if (g_.size(next) <= kMostElements) values_.push_back(next);
      }
      for (const ValueId output : {values_.back(), dice_.Pick(values_)})
        graph_.outputs.push_back({"", output});
    }
    return std::move(graph_);
  }

 private:
  static constexpr int64_t kMostElements = 30000;

  ValueId Input(const Shape& shape) {
    return graph_.inputs.emplace_back(graph_.AddValue({"", {DType::kFloat32, shape}}));
  }

  ValueId Operand(const Shape& shape) {
    return dice_.OneIn(3) ? Input(shape) : g_.Constant(Tensor::Random(shape, graph_.values.size()));
  }

  int Axis(ValueId x) { return static_cast<int>(dice_.Between(0, g_.rank(x) - 1)); }

  // An earlier value of the same shape, or something that broadcasts to it.
  ValueId Partner(ValueId x, bool may_broadcast) {
    Shape shape = g_.shape(x);
    std::vector<ValueId> alike = values_;
    std::erase_if(alike, [&](ValueId value) { return g_.shape(value) != shape; });
    if (dice_.OneIn(2)) return dice_.Pick(alike);
    for (int64_t& extent : shape) extent = may_broadcast && dice_.OneIn(2) ? 1 : extent;
    return Operand(shape);
  }

  ValueId Reshape(ValueId x) {
    Shape shape = g_.shape(x);
    const int axis = Axis(x);
    if (axis > 0 && (shape.size() > 4 || dice_.OneIn(2))) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (shape.size() < 6) {
      int64_t factor = dice_.Between(1, 4);
      while (shape[axis] % factor != 0) --factor;
      shape[axis] /= factor;
      shape.insert(shape.begin() + axis + dice_.Between(0, 1), factor);
    }
    return g_.Reshaped(x, shape);
  }

  ValueId Convolve(ValueId x) {
    const Shape s = g_.shape(x);
    if (s.size() != kImageRank) {
      Shape other = s;
      other.back() = dice_.Pick({1, 3, 17});
      other.insert(other.end() - 1, s.back());
      other.erase(other.begin() + std::max<int64_t>(0, std::ssize(s) - 2));
      for (size_t axis = 0; axis + 2 < other.size(); ++axis)
        other[axis] = dice_.OneIn(2) ? 1 : other[axis];
      if (s.size() == 1) other = {s[0], 5};
      return g_.Map(g_.In(MatMul(g_, x, Operand(other))) / std::sqrt(s.back()));
    }
    const int64_t kernel = dice_.Pick({1, 3});
    const Conv conv = {
        s[0],  s[1], dice_.Pick({1, 4, 18}), 1, {s[2], kernel, 1, 1, kernel / 2, kernel / 2},
        {s[3]}};
    return g_.Map(g_.In(EmitConv(g_, conv, x, Operand(conv.weight_shape()))) / std::sqrt(s[1]));
  }

  ValueId Step(ValueId x) {
    const int axis = Axis(x);
    const int64_t extent = g_.shape(x)[axis];
    const Formula value = g_.In(x);
    switch (dice_.Between(0, 13)) {
      case 0:
      case 1:
        return Reshape(x);
      case 2:
      case 3: {
        Shape order = Iota(g_.rank(x));
        for (int64_t& each : order) std::swap(each, order[Axis(x)]);
        return g_.Transposed(x, order);
      }
      case 4: {
        const int64_t step = dice_.Pick({1, 1, 2, 3, -1});
        const int64_t start = dice_.Between(0, extent - 1);
        return g_.Sliced(x, axis, start, step < 0 ? start + 1 : CeilDiv(extent - start, step),
                         step);
      }
      case 5: {
        const int64_t cut = dice_.Between(0, extent);
        return g_.Joined(
            {Partner(x, false), g_.Sliced(x, axis, 0, cut), g_.Sliced(x, axis, cut, extent - cut)},
            axis);
      }
      case 6:
        return g_.Padded(x, axis, dice_.Between(0, 2), dice_.Between(0, 2));
      case 7: {
        Shape positions(dice_.Between(1, 20));
        for (int64_t& position : positions) position = dice_.Between(0, extent - 1);
        return g_.Taken(x, axis, positions);
      }
      case 8: {
        const auto kind =
            dice_.Pick(std::array{Reduce::Kind::kSum, Reduce::Kind::kMax, Reduce::Kind::kMin});
        const ValueId reduced = g_.Reduced(kind, Abs(value), {axis, Axis(x)});
        return dice_.OneIn(3) ? reduced : g_.Map(value / (g_.In(reduced) + 1));
      }
      case 9:
      case 10:
        return Convolve(x);
      case 11:
        return g_.Map(value * Sigmoid(g_.In(Partner(x, true))));
      default:
        return g_.Map(value * 0.75 + g_.In(Partner(x, true)));
    }
  }

  Dice dice_;
  Graph graph_;
  GraphBuilder g_{graph_};
  std::vector<ValueId> values_;
};

class RandomGraphTest : public testing::TestWithParam<std::string> {};

TEST_P(RandomGraphTest, CompiledCodeMatchesTheReference) {
  const std::string& isa = GetParam();
  if (!CanRun(isa)) GTEST_SKIP();
  const Graph graph = RandomGraph(TestSeed() * 1000 + isa.size() * 100 + isa.back()).Build(25, 10);
  const std::vector<Tensor> inputs = RandomInputs(graph);
  ExpectClose(RunWith(isa, graph, inputs), Must(Interpret(graph, inputs)));
}

INSTANTIATE_TEST_SUITE_P(Targets, RandomGraphTest, TestedInstructionSets());
INSTANTIATE_TEST_SUITE_P(NewestCores, RandomGraphTest,
                         testing::Values("aarch64 as max", "armv7 as max"));

}  // namespace
}  // namespace hone
