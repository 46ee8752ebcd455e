// Regions become steps of the same program, between controls. A value that leaves a region, or goes
// round a loop, has a home: one buffer in one layout.
#include <algorithm>
#include <map>
#include <span>

#include "compiler/program/lowering.h"

namespace hone {
namespace {

using Kind = Control::Kind;

int StepCount(const Program& program) { return static_cast<int>(program.steps.size()); }

int AddControl(Program& program, Kind kind, const Location& condition = {}, int target = 0) {
  program.controls.push_back({kind, StepCount(program), condition, target});
  return static_cast<int>(program.controls.size()) - 1;
}

// Makes a jump that was added earlier come here.
void Land(Program& program, int jump) {
  const int label = AddControl(program, Kind::kLabel);
  program.controls[jump].target = label;
}

// Where a region's own buffers, steps and controls begin.
struct Start {
  explicit Start(const Program& program)
      : buffer(std::ssize(program.buffers)),
        step(std::ssize(program.steps)),
        control(std::ssize(program.controls)) {}

  int64_t buffer;
  int64_t step;
  int64_t control;
};

// Has the region's steps write `result` straight to `home`, if they are done with that by then.
void TryRehome(Program& program, const Start& start, const View& result, const View& home,
               std::vector<View>& results) {
  const int from = result.location.buffer;
  const int to = home.location.buffer;
  const auto in_home = [&](const Location& location) { return location.buffer == to; };
  if (from < start.buffer || program.buffers[from].kind != Buffer::Kind::kWorkspace ||
      program.buffers[from].bytes != program.buffers[to].bytes || result.operand != home.operand ||
      std::ranges::any_of(results, in_home, &View::location)) {
    return;
  }
  const auto steps = std::span(program.steps).subspan(start.step);
  const auto controls = std::span(program.controls).subspan(start.control);
  const auto first =
      std::ranges::find(steps, from, [](const Step& step) { return step.output.buffer; });
  const auto reads_home = [&](const Step& step) {
    return std::ranges::any_of(step.inputs, in_home);
  };
  const auto tests_home_later = [&](const Control& control) {
    return control.conditional() && in_home(control.condition) &&
           control.before_step > start.step + (first - steps.begin());
  };
  if (first == steps.end() || first->workload.overwrites >= 0 ||
      std::any_of(first + 1, steps.end(), reads_home) ||
      std::ranges::any_of(controls, tests_home_later))
    return;
  if (reads_home(*first)) {
    const auto input =
        static_cast<int>(std::ranges::find_if(first->inputs, in_home) - first->inputs.begin());
    if (!MayOverwrite(*first, input)) return;
    first->workload.overwrites = input;
  }
  const auto move = [&](Location& location) {
    location.buffer = location.buffer == from ? to : location.buffer;
  };
  for (Step& step : steps) {
    std::ranges::for_each(step.inputs, move);
    move(step.output);
  }
  std::ranges::for_each(controls, move, &Control::condition);
  std::ranges::for_each(results, move, &View::location);
}

void SettleResults(Program& program, const Start& start, std::vector<View>& results,
                   const std::vector<View>& homes) {
  for (size_t index = 0; index < homes.size(); ++index) {
    // An If's homes are made after its first branch, and may have become a result already.
    const auto holds_result = [&](const View& home) {
      return home.location.buffer == results[index].location.buffer;
    };
    if (std::ranges::none_of(homes, holds_result))
      TryRehome(program, start, results[index], homes[index], results);
  }
}

}  // namespace

std::vector<View> Lowering::LowerRegion(const Graph& region, const std::vector<View>& inputs,
                                        const Orders& wanted) {
  Lowering inner(region, program_, wanted);
  for (size_t index = 0; index < inputs.size(); ++index)
    inner.Bind(region.inputs[index], inputs[index]);
  inner.LowerNodes();
  std::vector<View> results;
  results.reserve(region.outputs.size());
  for (const Output& output : region.outputs) results.push_back(inner.Read(output.value));
  return results;
}

// The copies act as one: a home is written only when no other copy still has to read it.
void Lowering::BringHome(const std::string& name, std::vector<View> results,
                         const std::vector<View>& homes) {
  std::vector<size_t> pending;
  std::map<int, int> readers;
  for (size_t index = 0; index < homes.size(); ++index) {
    if (results[index] == homes[index]) continue;
    pending.push_back(index);
    ++readers[results[index].location.buffer];
  }
  while (!pending.empty()) {
    const auto ready = std::ranges::find_if(
        pending, [&](size_t index) { return readers[homes[index].location.buffer] == 0; });
    if (ready != pending.end()) {
      --readers[results[*ready].location.buffer];
      Copy(name, results[*ready], homes[*ready]);
      pending.erase(ready);
      continue;
    }
    // A cycle. All that read the first home now read copies.
    for (const size_t index : pending) {
      if (results[index].location.buffer != homes[pending[0]].location.buffer) continue;
      --readers[results[index].location.buffer];
      results[index] = Copy(name, results[index], NewView(homes[index].operand));
    }
  }
}

void Lowering::LowerNode(const Node& node, const If& /*op*/) {
  std::vector<View> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(Read(input));
  Orders wanted;
  for (const ValueId output : node.outputs) wanted.push_back(wanted_[output]);
  std::vector<View> homes;
  int jump = AddControl(program_, Kind::kJumpUnless, inputs[0].location);
  for (const auto& region : node.regions) {
    const Start start(program_);
    std::vector<View> results = LowerRegion(*region, inputs, wanted);
    // The first branch chooses the layouts.
    for (size_t index = homes.size(); index < results.size(); ++index) {
      const Order order = MemoryOrder(results[index].operand);
      wanted[index] = order;
      homes.push_back(
          views_[node.outputs[index]].emplace(NewView(Arrange(type(node.outputs[index]), order))));
    }
    SettleResults(program_, start, results, homes);
    BringHome(node.name, results, homes);
    Land(program_, &region == node.regions.data()
                       ? std::exchange(jump, AddControl(program_, Kind::kJump))
                       : jump);
  }
}

void Lowering::LowerNode(const Node& node, const Loop& op) {
  const Graph& body = *node.regions[0];
  const Orders read_as = WantedOrders(body, Orders(body.outputs.size()));
  std::vector<View> inputs;
  Orders wanted(body.outputs.size());
  for (int index = 0; index < std::ssize(node.inputs); ++index) {
    const ValueId input = node.inputs[index];
    const std::optional<Order>& order = read_as[body.inputs[index]];
    if (index >= op.carried) {
      inputs.push_back(order ? ReadAlong(node.name, input, *order) : Read(input));
      continue;
    }
    const View initial = Read(input);
    const Order own =
        order.value_or(wanted_[node.outputs[index]].value_or(MemoryOrder(initial.operand)));
    wanted[index] = own;
    inputs.push_back(views_[node.outputs[index]].emplace(
        Copy(node.name, initial, NewView(Arrange(type(input), own)))));
  }
  const std::vector<View> homes(inputs.begin(), inputs.begin() + op.carried);

  const int top = AddControl(program_, Kind::kJumpUnless, homes[0].location);
  const Start start(program_);
  std::vector<View> results = LowerRegion(body, inputs, wanted);
  for (size_t index = op.carried; index < results.size(); ++index) {
    const View table = NewView(Arrange(type(node.outputs[index]), {0, 1}));
    const View turn = {homes[1].location, {DType::kInt64, {1}, {0}}};
    AddRoutine(node.name, {Routine::Kind::kScatter}, {table, turn, results[index]}, table);
    program_.steps.back().workload.overwrites = 0;
    views_[node.outputs[index]] = table;
  }
  results.resize(op.carried);
  SettleResults(program_, start, results, homes);
  BringHome(node.name, results, homes);
  AddControl(program_, Kind::kJump, {}, top);
  Land(program_, top);
}

void Lowering::LowerNode(const Node& node, const Assert& op) {
  AddControl(program_, Kind::kFailUnless, Read(node.inputs[0]).location);
  program_.controls.back().message = op.Complaint(node.name);
}

void Lowering::AddRoutine(const std::string& name, const Routine& routine,
                          const std::vector<View>& inputs, const View& output) {
  Step step = {name, {{Stage{routine}}, {}, output.operand}, {}, output.location};
  for (View input : inputs) {
    const Operand dense = {input.operand.dtype, input.operand.shape,
                           DenseStrides(input.operand.shape)};
    if (input.operand != dense) input = Copy(name + " (layout)", input, NewView(dense));
    step.inputs.push_back(input.location);
    step.workload.inputs.push_back(dense);
  }
  program_.steps.push_back(std::move(step));
}

void Lowering::LowerNode(const Node& node, const Routine& op) {
  std::vector<View> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(Read(input));
  const TensorType& output = type(node.outputs[0]);
  AddRoutine(node.name, op, inputs,
             views_[node.outputs[0]].emplace(NewView(Arrange(output, Iota(output.shape.size())))));
}

}  // namespace hone
