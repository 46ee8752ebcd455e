#include "tests/support/workloads.h"

#include <algorithm>
#include <numeric>

#include "compiler/graph/quantization.h"
#include "compiler/program/spec.h"
#include "worker/checker.h"
#include "worker/rig.h"

namespace hone {

Workload WorkloadMaker::Make(const std::string& family, bool tidy) {
  tidy_ = tidy;
  while (true) {
    workload_ = {};
    const Anchor anchor = MakeAnchor(family);
    if (!CheckAnchor(anchor).ok()) continue;
    Fill(anchor);
    if (ElementCount(workload_.output.shape) <= most_outputs_ &&
        workload_.flops() <= 200 * static_cast<double>(most_outputs_))
      return workload_;
  }
}

int64_t WorkloadMaker::Channels() {
  if (tidy_) return dice_.Between(1, 5) * lanes_;
  return dice_.OneIn(3) ? dice_.Between(1, 5)
                        : dice_.Between(1, 5) * lanes_ + dice_.Pick({-1, 0, 0, 1, 5});
}

Window WorkloadMaker::MakeWindow(bool dense) {
  Window window = {dice_.Between(1, 20), dice_.Pick({1, 2, 3, 3, 3, 4, 5, 7})};
  if (!dense) window.stride = dice_.Pick({1, 1, 2, 3});
  if (!dense) window.dilation = dice_.Pick({1, 1, 1, 2, 3});
  if (dice_.OneIn(4)) return window;
  window.pad_begin = dice_.Between(0, 3);
  window.pad_end = dice_.Between(0, 3);
  return window;
}

Anchor WorkloadMaker::MakeAnchor(const std::string& family) {
  const int64_t batch = dice_.Pick({1, 1, 2, 3});
  if (family == "elementwise") return Map{};
  if (family == "pointwise") {
    return Conv{batch, Channels(), Channels(), 1, {dice_.Between(1, 6)}, {dice_.Between(1, 9)}};
  }
  std::array windows = {MakeWindow(family == "winograd"), MakeWindow(family == "winograd")};
  if (family == "winograd" && dice_.OneIn(3)) {
    for (Window& window : windows) window.stride = std::min(window.kernel, dice_.Between(1, 2));
  }
  const int64_t channels = Channels();
  if (family == "depthwise")
    return Conv{batch, channels + 1, channels + 1, channels + 1, windows[0], windows[1]};
  if (family == "grouped") {
    const int64_t groups = dice_.Between(2, 9);
    const int64_t all = groups * std::min(lanes_, dice_.Pick({2, 4, 8, 16}));
    return Conv{batch, all, all, groups, windows[0], windows[1]};
  }
  if (family == "paired")
    return Conv{batch, channels + lanes_, Channels(), 1, windows[0], windows[1]};
  if (family == "winograd") {
    if (windows[0].kernel * windows[1].kernel == 1) windows[1].kernel = 3;
    return Conv{batch, channels + 8, Channels(), 1, windows[0], windows[1]};
  }
  if (family == "pool") {
    for (Window& window : windows) {
      window.ceil_mode = dice_.OneIn(2);
      window.pad_begin %= window.span();
      window.pad_end %= window.span();
    }
    return Pool{static_cast<Pool::Kind>(dice_.Between(1, 3)), batch, channels, windows[0],
                windows[1]};
  }
  const int64_t groups = dice_.Pick({1, 1, 1, 2, 3});
  return Conv{batch,  channels * groups, (Channels() + (tidy_ ? 0 : 1)) * groups,
              groups, windows[0],        windows[1]};
}

// Mostly channels last, sometimes with gaps, and now and then in any order.
Operand WorkloadMaker::Lay(const Shape& shape) {
  Shape order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (shape.size() == kImageRank && (tidy_ || !dice_.OneIn(5))) {
    order = {0, 2, 3, 1};
  } else if (dice_.OneIn(2)) {
    for (int64_t& axis : order) std::swap(axis, order[dice_.Between(0, std::ssize(order) - 1)]);
  }
  Operand operand = {DType::kFloat32, shape, Shape(shape.size())};
  int64_t stride = 1;
  std::ranges::reverse(order);
  for (const int64_t axis : order) {
    if (shape[axis] > 1) operand.strides[axis] = stride;
    stride = stride * shape[axis] + (dice_.OneIn(5) ? dice_.Between(1, 17) * (tidy_ ? 8 : 1) : 0);
  }
  return operand;
}

Formula WorkloadMaker::Input(const Operand& operand) {
  workload_.inputs.push_back(operand);
  return Formula::Input(static_cast<int>(workload_.inputs.size()) - 1);
}

Formula WorkloadMaker::Broadcasting(Shape shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (dice_.OneIn(5) == (axis == kChannelAxis)) shape[axis] = 1;
  }
  return Input(Lay(shape));
}

Formula WorkloadMaker::Epilogue(Formula x) {
  const Shape shape = workload_.output.shape;
  if (!dice_.OneIn(3)) x = x + Broadcasting(shape);
  if (dice_.OneIn(3)) {
    const bool in_place = dice_.OneIn(2);
    if (in_place) workload_.overwrites = static_cast<int>(workload_.inputs.size());
    x = x + Input(in_place ? workload_.output : Lay(shape));
  }
  if (dice_.OneIn(8)) x = x / Formula::Apply(Formula::Op::kSqrt, {Broadcasting(shape)});
  return dice_.Pick(std::array{x, x, Relu(x), HardSwish(x), x * Sigmoid(x)});
}

void WorkloadMaker::Fill(const Anchor& anchor) {
  Stage stage = {anchor};
  if (stage.elementwise()) {
    Shape shape(dice_.Between(0, 5));
    for (int64_t& extent : shape) extent = dice_.OneIn(2) ? Channels() : dice_.Between(1, 7);
    workload_.output = Lay(shape);
    const Formula x = Input(Lay(shape));
    stage.epilogue = dice_.OneIn(2) ? x : Epilogue(x);
  } else {
    const Shape image = InputImage(anchor);
    workload_.output = Lay(OutputImage(anchor));
    stage.prologue = Input(Lay(image));
    if (dice_.OneIn(3)) {
      const Formula scaled = stage.prologue * Broadcasting(image);
      stage.prologue = Relu(scaled + Broadcasting(image));
    }
    if (const auto* conv = std::get_if<Conv>(&anchor))
      stage.weights = Input(Operand::Dense(conv->weight_shape())).index;
    stage.epilogue = Epilogue(Formula::Result());
  }
  workload_.stages = {stage};
}

Workload WorkloadMaker::Quantized(const Workload& original) {
  workload_ = {{}, {}, original.output};
  const auto input = [&](Operand operand, DType dtype) {
    operand.dtype = dtype;
    return Formula::Input(Input(operand).index, dtype);
  };
  const auto as_float = [](const Formula& x) { return Cast(x, DType::kFloat32); };
  const Operand scalar = Operand::Dense(Shape(kImageRank, 1));
  const Operand channels = Operand::Dense({1, original.output.shape[kChannelAxis], 1, 1});
  const Formula codes = input(original.inputs[0], DType::kUint8);
  Stage stage = {original.stage().anchor, as_float(codes)};
  if (const Conv* conv = original.conv()) {
    stage.prologue =
        ConvCodes{codes.index, dice_.OneIn(3) ? -1 : input(scalar, DType::kUint8).index}.Prologue();
    stage.weights = input(Operand::Dense(conv->weight_shape()), DType::kInt8).index;
    stage.accumulator = DType::kInt32;
  }
  stage.epilogue = Formula::Result(stage.accumulator);
  // Half show the sums themselves, which must be exact.
  if (dice_.OneIn(2)) {
    Formula x = as_float(stage.epilogue) * Input(channels);
    x = x + Input(dice_.OneIn(2) ? channels : scalar);
    if (dice_.OneIn(3)) {
      const Formula residual = as_float(input(original.output, DType::kUint8));
      x = Round(Clip(x, x.Like(0), x.Like(255))) * 0.4 + residual * 0.3;
    }
    stage.epilogue =
        dice_.Pick(std::array{x, Saturate(x, DType::kUint8), Saturate(x, DType::kInt8)});
    if (stage.integer() && dice_.OneIn(4)) {
      const Formula table = input(Operand::Dense({1, 1, 1, kTableSize}), DType::kUint8);
      stage.epilogue = Formula::Apply(Formula::Op::kTable, {table, Saturate(x, DType::kUint8)});
    }
  } else if (!stage.integer()) {
    stage.epilogue = Saturate(stage.epilogue, DType::kUint8);
  }
  workload_.output.dtype = stage.epilogue.dtype;
  workload_.stages = {stage};
  return workload_;
}

void WorkloadMaker::Narrow(Workload& workload) {
  for (int index = 0; index < std::ssize(workload.inputs); ++index) {
    if (workload.stage().windowed() && index != workload.stage().weights && !dice_.OneIn(4))
      workload.inputs[index].dtype = DType::kFloat16;
  }
  if (workload.overwrites >= 0) {
    workload.output.dtype = workload.inputs[workload.overwrites].dtype;
  } else if (dice_.OneIn(2)) {
    workload.output.dtype = DType::kFloat16;
  }
}

Workload WorkloadOf(const std::string& spec) {
  ConvSpec parsed = Must(ParseConvSpec(spec));
  Program program = ProgramOf(std::move(parsed.graph));
  ApplyPrecision(program, parsed.precision);
  return std::ranges::find_if(program.steps,
                              [](const Step& step) { return step.workload.conv() != nullptr; })
      ->workload;
}

Schedule Wander(Dice& dice, Schedule schedule, const std::vector<const char*>& knobs,
                const Shape& values, const Workload& workload, const Setting& setting) {
  for (int64_t left = dice.Between(0, 40); left > 0; --left) {
    Schedule moved = schedule;
    const char* knob = dice.Pick(knobs);
    moved.knobs[knob] = dice.Pick(values);
    if (Estimate(workload, setting, moved).ok()) schedule = moved;
  }
  return schedule;
}

void ExpectRight(Equipment& equipment, const Setting& setting, const Workload& workload,
                 const std::vector<Schedule>& schedules) {
  std::vector<Schedules> variants;
  variants.reserve(schedules.size());
  for (const Schedule& schedule : schedules) variants.push_back(Schedules::For(workload, schedule));
  const Checker fresh(workload);
  Rig rig(equipment, fresh.program(), setting, fresh.contents());
  ASSERT_OK(rig.Build(variants));
  for (size_t variant = 0; variant < variants.size(); ++variant) {
    SCOPED_TRACE(fmt::format("{} {}\n{}{}", Name(workload.precision), Layout(workload),
                             ToString(fresh.program()), ToString(schedules[variant])));
    const std::vector<std::string> outputs = Must(rig.Run(variant));
    ASSERT_TRUE(rig.ok(variant)) << rig.result(variant).reason();
    EXPECT_EQ(Checker(fresh).Adopt(outputs[0], *setting.target.isa), OkStatus());
  }
}

}  // namespace hone
