// Steps that run in bands must give what they give apart.
#include <cmath>

#include "compiler/module/link.h"
#include "compiler/ops/window.h"
#include "compiler/reference/interpreter.h"
#include "compiler/templates/chain_choices.h"
#include "tests/support/any_target.h"
#include "tests/support/dice.h"

namespace hone {
namespace {

// Towers of convs and pools with any windows, among residuals, concats and scales.
class RandomTowers {
 public:
  explicit RandomTowers(Dice& dice) : dice_(dice) {}

  Graph Build(int towers, int floors) && {
    for (int tower = 0; tower < towers; ++tower) {
      ValueId x = Input({dice_.Between(1, 3), dice_.Pick({3, 8, 17}), dice_.Between(15, 50),
                         dice_.Between(3, 9)});
      for (int floor = 0; floor < floors; ++floor) x = Floor(x);
      graph_.outputs.push_back({"", x});
    }
    return std::move(graph_);
  }

 private:
  ValueId Input(const Shape& shape) {
    return graph_.inputs.emplace_back(graph_.AddValue({"", {DType::kFloat32, shape}}));
  }

  Window AnyWindow(int64_t input) {
    while (true) {
      Window window = {input, dice_.Pick({1, 2, 3, 3, 5}), dice_.Pick({1, 1, 1, 2, 3}),
                       dice_.Pick({1, 1, 1, 2})};
      window.pad_begin = dice_.Between(0, window.kernel - 1);
      window.pad_end = dice_.Between(0, window.kernel - 1);
      if (window.output() >= std::min<int64_t>(input, 3)) return window;
    }
  }

  static Window Same(int64_t input, int64_t kernel) {
    return {input, kernel, 1, 1, kernel / 2, kernel / 2};
  }

  ValueId Convolve(ValueId x, int64_t filters, int64_t groups, const Window& h, const Window& w) {
    const Conv conv = {g_.shape(x)[0], g_.shape(x)[1], filters, groups, h, w};
    const auto limit = static_cast<float>(
        std::sqrt(3.0 / static_cast<double>(conv.group_channels() * h.kernel * w.kernel)));
    const Tensor weights = Tensor::Random(conv.weight_shape(), graph_.values.size(), -limit, limit);
    return EmitConv(g_, conv, x, g_.Constant(weights), g_.Constant(Tensor::Random({filters}, 1)));
  }

  ValueId Floor(ValueId x) {
    const Shape s = g_.shape(x);
    const auto same = [&](ValueId from, int64_t filters, int64_t groups, int64_t kernel) {
      return Convolve(from, filters, groups, Same(s[2], kernel), Same(s[3], kernel));
    };
    switch (dice_.Between(0, 5)) {
      case 0:
        return Convolve(x, dice_.Pick({5, 16, 24}), 1, AnyWindow(s[2]), AnyWindow(s[3]));
      case 1:
        return Convolve(x, s[1], s[1], AnyWindow(s[2]), AnyWindow(s[3]));
      case 2: {
        Pool pool = {static_cast<Pool::Kind>(dice_.Between(1, 3)), s[0], s[1], AnyWindow(s[2]),
                     Same(s[3], 3)};
        pool.height.dilation = 1;
        pool.height.ceil_mode = dice_.OneIn(2);
        return g_.Emit(Compute{{{pool, Formula::Input(0)}}}, {x},
                       {DType::kFloat32, OutputImage(pool)});
      }
      case 3:
        return g_.Map(g_.In(x) + g_.In(same(same(same(x, 20, 1, 1), 20, 20, 3), s[1], 1, 1)));
      case 4:
        return g_.Joined({same(x, 7, 1, 1), same(x, 16, 1, 3)}, kChannelAxis);
      default:
        return same(g_.Map(g_.In(x) * g_.In(Input({s[0], s[1], 1, 1}))), 16, 1, 3);
    }
  }

  Dice& dice_;
  Graph graph_;
  GraphBuilder g_{graph_};
};

// From each step on, the longest that is legal, up to a random length.
std::vector<Chain> RandomChains(Dice& dice, const Program& program) {
  const auto count = static_cast<int>(program.steps.size());
  std::vector<Chain> chains;
  for (int begin = 0; begin < count; ++begin) {
    for (auto end = static_cast<int>(begin + dice.Between(3, kMostChainSteps)); end > begin + 1;
         --end) {
      const Chain chain = {begin, end, dice.Pick({1, 1, 2, 3, 5, 100})};
      if (!PrepareForChains(program, {&chain, 1}).ok()) continue;
      chains.push_back(chain);
      begin = end - 1;
      break;
    }
  }
  return chains;
}

class RandomChainsTest : public testing::TestWithParam<std::string> {};

TEST_P(RandomChainsTest, MatchTheReference) {
  const std::string& isa = GetParam();
  if (!CanRun(isa)) GTEST_SKIP();
  Dice dice(TestSeed() * 1000 + isa.size() * 100 + isa.back());
  const Graph graph = RandomTowers(dice).Build(4, 5);
  const std::vector<Chain> chains = RandomChains(dice, ProgramOf(graph));
  ASSERT_GE(chains.size(), 4);
  const std::vector<Tensor> inputs = RandomInputs(graph);
  ExpectClose(RunWith(isa, graph, inputs, {.chains = chains}), Must(Interpret(graph, inputs)));
}

INSTANTIATE_TEST_SUITE_P(Targets, RandomChainsTest,
                         testing::Values("x86-64-v4", "x86-64-v3", "aarch64"));

TEST(ChainsTest, LayersThatDifferOnlyInTheirCountOfPanelsArePackedApart) {
  OnnxBuilder b;
  for (const int64_t filters : {96, 192}) {
    const std::string x = b.Input(fmt::format("x{}", filters), {1, 8, 14, 14});
    b.Output(
        b.Conv(b.Conv(b.Conv(x, 8, filters, 1), filters, filters, 3, 1, filters), filters, 1, 1));
  }
  const Graph graph = Must(Import(b)).graph;
  const auto second = static_cast<int>(ProgramOf(graph).steps.size() / 2);
  const std::vector<Chain> chains = {{second - 3, second, 2}, {2 * second - 3, 2 * second, 2}};
  const std::vector<Tensor> inputs = RandomInputs(graph);
  ExpectClose(RunWith("native", graph, inputs, {.chains = chains}), Must(Interpret(graph, inputs)));
}

// A stem, then expand, depthwise and project with a residual, then one more conv.
Program InvertedResidual(int64_t size) {
  OnnxBuilder b;
  const std::string x = b.Conv(b.Input("x", {1, 3, size, size}), 3, 16, 1);
  const std::string wide = b.Conv(b.Node("Relu", {b.Conv(x, 16, 96, 1)}), 96, 96, 3, 1, 96);
  const std::string sum = b.Node("Add", {b.Conv(b.Node("Relu", {wide}), 96, 16, 1), x});
  b.Output(b.Conv(sum, 16, 1, 1));
  return ProgramOf(Must(Import(b)).graph);
}

TEST(ChainsTest, LargeImagesGoInBandsAndNeedLittleMemory) {
  const Program program = InvertedResidual(256);
  const Setting setting = {{FindInstructionSet("x86-64-v3"), "any"}, 2};
  const Executable model = Must(Link(program, {}, setting, BlobSource::kEmbedded)).model;
  const auto chain = std::ranges::max_element(model.calls, std::less(), &KernelCall::steps);
  EXPECT_GE(chain->steps, 3);
  EXPECT_THAT(chain->schedule, HasSubstr("; sliding"));
  constexpr int64_t kWideBytes = int64_t{256} * 256 * 96 * 4;
  EXPECT_LT(model.arena_bytes + 2 * chain->kernel->scratch_bytes, kWideBytes / 2);
  EXPECT_THAT(ChainChoices(InvertedResidual(14), setting), testing::IsEmpty());
}

TEST(ChainsTest, AResidualIsNotWrittenOverWhileOtherBandsReadIt) {
  const Program program = InvertedResidual(8);
  ASSERT_GE(program.steps[3].workload.overwrites, 0);
  const Program prepared = Must(PrepareForChains(program, std::vector<Chain>{{1, 4, 2}}));
  EXPECT_NE(prepared.steps[3].output.buffer, prepared.steps[1].inputs[0].buffer);
  EXPECT_EQ(prepared.steps[3].output, prepared.steps[4].inputs[0]);
}

TEST(ChainsTest, ChainsThatDoNotFitAreRefused) {
  const Program program = InvertedResidual(8);
  const std::vector<std::vector<Chain>> cases = {{{-1, 2, 1}},
                                                 {{1, 1, 1}},
                                                 {{3, 6, 1}},
                                                 {{1, 3, 0}},
                                                 {{0, 2, 1}},
                                                 {{2, 1, 1}},
                                                 {{1, 3, 1}, {2, 4, 1}},
                                                 {{3, 5, 1}, {1, 3, 1}}};
  for (const std::vector<Chain>& chains : cases)
    EXPECT_THAT(Refusal(PrepareForChains(program, chains).status()), HasSubstr("in bands"));
}

}  // namespace
}  // namespace hone
