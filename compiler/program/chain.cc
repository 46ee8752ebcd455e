#include "compiler/program/chain.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace hone {
namespace {

// Null unless the anchor is a conv or a pool.
template <typename AnyStage>
auto* HeightOf(AnyStage& stage) {
  if (auto* conv = std::get_if<Conv>(&stage.anchor)) return &conv->height;
  auto* pool = std::get_if<Pool>(&stage.anchor);
  return pool != nullptr ? &pool->height : nullptr;
}

Rows Reach(const Window& window, const Rows& outputs) {
  return {window.Source<int64_t>(outputs.begin, 0),
          window.Source<int64_t>(outputs.end - 1, window.kernel - 1) + 1};
}

Rows Clipped(const Rows& rows, int64_t extent) {
  return {std::max<int64_t>(rows.begin, 0), std::min(rows.end, extent)};
}

bool MayJoin(const Program& program, const Step& step) {
  const Stage& stage = step.workload.stage();
  if (step.workload.output.dtype != DType::kFloat32) return false;
  if (stage.elementwise())
    return step.workload.output.shape.size() == kImageRank &&
           !stage.epilogue.Uses(Formula::Op::kAt);
  const Window* height = HeightOf(stage);
  const auto in_epilogue = [&](int input) {
    return std::ranges::count(stage.epilogue.Inputs(), input) > 0;
  };
  // Each band that meets the padding needs a kernel of its own, and some input too.
  constexpr int64_t kMostPadding = 8;
  return height != nullptr &&
         std::max(height->pad_begin, height->pad_end) <=
             std::min(kMostPadding, height->span() - 1) &&
         std::ranges::none_of(stage.prologue.Inputs(), in_epilogue) &&
         (stage.weights < 0 ||
          program.buffers[step.inputs[stage.weights].buffer].kind == Buffer::Kind::kConstant);
}

// The bytes between the operand's rows, or 0 if they are not one after another from the start of
// the buffer.
int64_t RowPitch(const Location& location, const Operand& operand) {
  const int64_t pitch = operand.strides[kHeightAxis] * SizeOf(operand.dtype);
  Operand row = operand;
  row.shape[kBatchAxis] = row.shape[kHeightAxis] = 1;
  return location.offset + row.extent_bytes() <= pitch ? pitch : 0;
}

void Separate(Program& program, const std::vector<bool>& wanted) {
  std::map<int, int> moved;
  const auto redirect = [&](Location& location) {
    if (const auto found = moved.find(location.buffer); found != moved.end())
      location.buffer = found->second;
  };
  for (size_t position = 0; position < program.steps.size(); ++position) {
    Step& step = program.steps[position];
    std::ranges::for_each(step.inputs, redirect);
    if (wanted[position] && step.workload.overwrites >= 0 && MayJoin(program, step) &&
        program.buffers[step.output.buffer].kind == Buffer::Kind::kWorkspace) {
      step.workload.overwrites = -1;
      moved[step.output.buffer] = program.AddBuffer(program.buffers[step.output.buffer]);
    }
    redirect(step.output);
  }
}

}  // namespace

Rows RowsRead(const Workload& workload, int input, const Rows& outputs) {
  const Stage& stage = workload.stage();
  if (workload.inputs[input].shape[kHeightAxis] == 1) return {0, 1};
  const Window* window = HeightOf(stage);
  if (window == nullptr || std::ranges::count(stage.prologue.Inputs(), input) == 0) return outputs;
  return Clipped(Reach(*window, outputs), window->input);
}

Workload BandOf(Workload workload, const Rows& outputs) {
  const auto cut = [](Operand& operand, int64_t rows) {
    operand.shape[kBatchAxis] = 1;
    operand.strides[kBatchAxis] = 0;
    operand.shape[kHeightAxis] = rows;
    if (rows == 1) operand.strides[kHeightAxis] = 0;
  };
  Stage& stage = workload.stages[0];
  for (int input = 0; input < std::ssize(workload.inputs); ++input) {
    if (input != stage.weights)
      cut(workload.inputs[input], RowsRead(workload, input, outputs).count());
  }
  cut(workload.output, outputs.count());
  if (auto* conv = std::get_if<Conv>(&stage.anchor)) conv->batch = 1;
  if (auto* pool = std::get_if<Pool>(&stage.anchor)) pool->batch = 1;
  if (Window* window = HeightOf(stage)) {
    const Rows reach = Reach(*window, outputs);
    const Rows inside = Clipped(reach, window->input);
    // An average counts padding, but not what hangs over it.
    window->ceil_mode = reach.end - inside.end > window->pad_end;
    window->pad_end = std::min(reach.end - inside.end, window->pad_end);
    window->pad_begin = inside.begin - reach.begin;
    window->input = inside.count();
  }
  return workload;
}

std::optional<ChainLayout> ChainLayout::Of(const Program& program,
                                           const std::vector<Lifetime>& lives, StepRange range) {
  ChainLayout layout;
  layout.steps_ = std::span(program.steps).subspan(range.begin, range.end - range.begin);
  const auto control =
      std::ranges::upper_bound(program.controls, range.begin, {}, &Control::before_step);
  const auto may_join = [&](const Step& step) {
    return MayJoin(program, step) && step.workload.overwrites < 0;
  };
  if ((control != program.controls.end() && control->before_step < range.end) ||
      !std::ranges::all_of(layout.steps_, may_join) || !layout.FindInner(program, lives, range))
    return std::nullopt;

  std::set<int> read_later;
  for (size_t index = layout.steps_.size(); index-- > 0;) {
    const Step& step = layout.steps_[index];
    const Shape& shape = step.workload.output.shape;
    const bool inner = layout.inner_.contains(step.output.buffer);
    if (shape[kBatchAxis] != layout.batch() || inner != read_later.contains(step.output.buffer) ||
        (!inner && shape[kHeightAxis] != layout.height()))
      return std::nullopt;
    for (const Location& input : step.inputs) read_later.insert(input.buffer);
  }
  return layout;
}

bool ChainLayout::FindInner(const Program& program, const std::vector<Lifetime>& lives,
                            StepRange range) {
  std::map<int, Shape> forms;
  const auto agrees = [&](const Location& location, const Operand& operand) {
    const Lifetime& life = lives[location.buffer];
    if (program.buffers[location.buffer].kind != Buffer::Kind::kWorkspace ||
        life.first < range.begin || life.last >= range.end)
      return true;
    const int64_t pitch = inner_[location.buffer] = RowPitch(location, operand);
    const int64_t image_bytes = operand.strides[kBatchAxis] * SizeOf(operand.dtype);
    const Shape form = {pitch, image_bytes, operand.shape[kBatchAxis], operand.shape[kHeightAxis]};
    return pitch > 0 && operand.shape[kBatchAxis] == batch() &&
           (batch() == 1 || image_bytes >= pitch * operand.shape[kHeightAxis]) &&
           forms.try_emplace(location.buffer, form).first->second == form;
  };
  return std::ranges::all_of(steps_, [&](const Step& step) {
    return agrees(step.output, step.workload.output) &&
           std::ranges::equal(step.inputs, step.workload.inputs, agrees);
  });
}

std::vector<Rows> ChainLayout::Needs(const Rows& outputs) const {
  std::vector<Rows> needs(steps_.size());
  std::map<int, Rows> wanted;
  for (size_t index = steps_.size(); index-- > 0;) {
    const Step& step = steps_[index];
    needs[index] = inner_.contains(step.output.buffer) ? wanted.at(step.output.buffer) : outputs;
    for (int input = 0; input < std::ssize(step.inputs); ++input) {
      if (!inner_.contains(step.inputs[input].buffer)) continue;
      const Rows read = RowsRead(step.workload, input, needs[index]);
      Rows& all = wanted.try_emplace(step.inputs[input].buffer, read).first->second;
      all = {std::min(all.begin, read.begin), std::max(all.end, read.end)};
    }
  }
  return needs;
}

std::vector<Rows> ChainLayout::Segments(int threads) const {
  const int64_t count = std::min(height(), threads / std::gcd<int64_t>(threads, batch()));
  std::vector<Rows> segments(count);
  for (int64_t index = 0; index < count; ++index)
    segments[index] = {height() * index / count, height() * (index + 1) / count};
  return segments;
}

bool MayHaveChains(const Program& program) {
  return std::ranges::none_of(program.controls, &Control::jumps);
}

StatusOr<Program> PrepareForChains(Program program, std::span<const Chain> chains) {
  if (chains.empty()) return program;
  const auto refusal = [](const Chain& chain) {
    return BadInput("steps {} up to {} cannot run in bands of {} rows", chain.begin, chain.end,
                    chain.rows);
  };
  std::vector<bool> chained(program.steps.size());
  for (int free = 0; const Chain& chain : chains) {
    if (chain.begin < std::exchange(free, chain.end) || chain.end <= chain.begin ||
        chain.end > std::ssize(program.steps) || chain.end - chain.begin > kMostChainSteps ||
        chain.rows < 1 || chain.rows > kMaxElements)
      return refusal(chain);
    std::fill(chained.begin() + chain.begin, chained.begin() + chain.end, true);
  }
  if (!MayHaveChains(program)) return refusal(chains[0]);
  Separate(program, chained);
  const std::vector<Lifetime> lives = Lifetimes(program);
  for (const Chain& chain : chains) {
    if (!ChainLayout::Of(program, lives, {chain.begin, chain.end})) return refusal(chain);
  }
  return program;
}

Program PrepareForAnyChain(Program program) {
  Separate(program, std::vector(program.steps.size(), true));
  return program;
}

}  // namespace hone
