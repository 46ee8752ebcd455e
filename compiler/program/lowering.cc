#include "compiler/program/lowering.h"

#include <algorithm>

namespace hone {
namespace {

// A copy of fewer elements costs more than strided reads do.
constexpr int64_t kFewElements = 64;
// How far readers are followed through views and concats.
constexpr int kMaxNesting = 256;

View Sliced(View view, const Slice& slice, int64_t extent) {
  int64_t& stride = view.operand.strides[slice.axis];
  view.location.offset += slice.start * stride * SizeOf(view.operand.dtype);
  view.operand.shape[slice.axis] = extent;
  stride = extent == 1 ? 0 : stride * slice.step;
  return view;
}

Operand Widened(const Operand& operand, size_t rank) {
  Shape strides = operand.strides;
  strides.insert(strides.begin(), rank - strides.size(), 0);
  return {operand.dtype, WithRank(operand.shape, rank), strides};
}

// The stride along the innermost axis of `order` that has more than one element.
int64_t InnerStride(const Operand& operand, const Order& order) {
  const auto axis = std::find_if(order.rbegin(), order.rend(),
                                 [&](int64_t each) { return operand.shape[each] > 1; });
  return axis == order.rend() ? 0 : operand.strides[*axis];
}

}  // namespace

View Lowering::NewView(const Operand& operand) {
  return {{program_.AddBuffer({Buffer::Kind::kWorkspace, operand.extent_bytes()})}, operand};
}

View Lowering::Read(ValueId value) {
  std::optional<View>& view = views_[value];
  if (view) return *view;
  const Value& constant = graph_.values[value];
  HONE_CHECK(constant.constant.has_value());
  return view.emplace(View{
      {program_.AddBuffer({Buffer::Kind::kConstant, constant.type.bytes(), constant.constant})},
      Arrange(constant.type, Iota(constant.type.shape.size()))});
}

View Lowering::Copy(const std::string& name, const View& from, const View& to) {
  program_.steps.push_back(
      {name, Workload::Copy(from.operand, to.operand), {from.location}, to.location});
  return to;
}

Order Lowering::Prefer(ValueId value, const TensorType& part, const Order& order) const {
  const std::optional<Order>& wanted = wanted_[value];
  return wanted && Arrange(part, *wanted) == Arrange(part, order) ? *wanted : order;
}

Order Lowering::Inherit(const Node& node, const std::vector<ValueId>& sources) {
  const ValueId output = node.outputs[0];
  const Order wanted = wanted_[output].value_or(Iota(type(output).shape.size()));
  std::optional<Order> first;
  for (const ValueId source : sources) {
    if (graph_.values[source].constant || type(source).shape.size() != wanted.size()) continue;
    const Order order = Prefer(output, type(source), MemoryOrder(Read(source).operand));
    if (order == wanted) return order;
    if (!first) first = order;
  }
  return first.value_or(wanted);
}

bool Lowering::MaySpread(ValueId value, const Operand& spread, int depth) const {
  return depth < kMaxNesting &&
         std::ranges::all_of(
             uses_.readers[value],
             [&](int reader) {
               if (reader == Uses::kOutside) return false;
               const Node& node = graph_.nodes[reader];
               if (node.stage() != nullptr || std::holds_alternative<Slice>(node.op)) return true;
               const std::optional<Operand> seen = ViewForward(graph_, node, spread);
               return seen && MaySpread(node.outputs[0], *seen, depth + 1);
             });
}

int64_t Lowering::StartInConcat(int position, ValueId part) {
  const Node& node = graph_.nodes[position];
  if (!concat_starts_.contains({position, part})) {
    for (int64_t start = 0; const ValueId input : node.inputs) {
      concat_starts_.try_emplace({position, input}, start);
      start += graph_.shape(input)[std::get<Concat>(node.op).axis];
    }
  }
  return concat_starts_.at({position, part});
}

std::optional<View> Lowering::PlaceInConcat(ValueId value, const Order& order, int depth) {
  for (const int reader : uses_.readers[value]) {
    if (reader == Uses::kOutside || depth == kMaxNesting) continue;
    const Node& node = graph_.nodes[reader];
    std::optional<View> view;
    if (const auto* concat = std::get_if<Concat>(&node.op)) {
      const int64_t start = StartInConcat(reader, value);
      const ValueId whole = node.outputs[0];
      const Order own = Prefer(whole, type(value), order);
      view = Sliced(Place(whole, own, depth + 1), {concat->axis, start, 1},
                    type(value).shape[concat->axis]);
    } else if (const auto seen = ViewForward(graph_, node, Arrange(type(value), order))) {
      view = PlaceInConcat(node.outputs[0], MemoryOrder(*seen), depth + 1);
      const std::optional<Operand> operand =
          view ? ViewBackward(graph_, node, view->operand) : std::nullopt;
      view = view && operand ? std::optional(View{view->location, *operand}) : std::nullopt;
    }
    if (view && (InnerStride(view->operand, order) <= 1 || view->operand.shape[order.back()] == 1))
      return view;
  }
  return std::nullopt;
}

View Lowering::Place(ValueId value, const Order& order, int depth) {
  std::optional<View>& view = views_[value];
  if (!view) view = PlaceInConcat(value, order, depth);
  if (view) return *view;
  const Operand spread = Arrange(type(value), order, true);
  const Operand dense = Arrange(type(value), order);
  return view.emplace(NewView(spread != dense && MaySpread(value, spread, 0) ? spread : dense));
}

View Lowering::ReadAlong(const std::string& name, ValueId value, const Order& order) {
  const TensorType wide = {type(value).dtype, WithRank(type(value).shape, order.size())};
  const Operand arranged = Arrange(wide, order);
  const std::optional<Tensor>& constant = graph_.values[value].constant;
  if (constant && arranged.strides != DenseStrides(wide.shape)) {
    const Tensor data =
        constant->Gathered(Permuted(wide.shape, order), Permuted(DenseStrides(wide.shape), order));
    return {{program_.AddBuffer({Buffer::Kind::kConstant, wide.bytes(), data})}, arranged};
  }
  View view = Read(value);
  view.operand = Widened(view.operand, order.size());
  if (order.empty() || view.operand.strides[order.back()] <= 1 ||
      ElementCount(wide.shape) < kFewElements)
    return view;
  view = Copy(name + " (layout)", view, NewView(Arrange(wide, order, true)));
  if (wide.shape == type(value).shape && wanted_[value] == order) views_[value] = view;
  return view;
}

View Lowering::ReadOperand(const Node& node, int index, const Order& order) {
  const Stage& stage = *node.stage();
  const ValueId value = node.inputs[index];
  // A matrix that is packed in every run is packed in vectors if its filters are innermost.
  if (index == stage.weights && order.size() == 2 && !graph_.values[value].constant)
    return ReadAlong(node.name, value, {1, 0});
  if (index != stage.weights && !stage.epilogue.IsTable(index) &&
      std::ranges::count(stage.epilogue.LookupInputs(), index) == 0 &&
      !ReadsAnyLayout(stage, index)) {
    return ReadAlong(node.name, value, order);
  }
  const View view = Read(value);
  return {view.location, Widened(view.operand, order.size())};
}

void Lowering::LowerNode(const Node& node, const Compute& /*op*/) {
  Stage stage = *node.stage();
  const Shape& shape = graph_.shape(node.outputs[0]);
  const Shape domain = stage.elementwise() ? shape : InputImage(stage.anchor);
  std::vector<ValueId> sources;
  for (const int index : stage.epilogue.LookupInputs()) {
    if (IsFloat(type(node.inputs[index]).dtype)) sources.push_back(node.inputs[index]);
  }
  std::ranges::copy_if(node.inputs, std::back_inserter(sources),
                       [&](ValueId input) { return graph_.shape(input) == domain; });
  Order order = stage.windowed() ? ChannelsLast(shape.size()) : Inherit(node, sources);
  // Vectors run along the last axis that has more than one element.
  Order along = order;
  if (!stage.windowed())
    std::ranges::stable_partition(along, [&](int64_t axis) { return domain[axis] == 1; });

  const auto framed = [&](const Operand& operand) {
    return stage.windowed()
               ? Operand{operand.dtype, AsImage(operand.shape), AsImage(operand.strides, 0)}
               : operand;
  };
  Step step = {node.name, {}, {}, {}};
  const auto add_input = [&](int index) {
    const View view = ReadOperand(node, index, along);
    step.inputs.push_back(view.location);
    step.workload.inputs.push_back(framed(view.operand));
  };
  const auto renumber = [&](Formula& formula) {
    const std::vector<int> used = formula.Inputs();
    const auto first = static_cast<int>(step.inputs.size());
    std::ranges::for_each(used, add_input);
    formula = formula.Renumbered([&](int index) {
      return first + static_cast<int>(std::ranges::find(used, index) - used.begin());
    });
  };
  renumber(stage.prologue);
  if (stage.weights >= 0) add_input(std::exchange(stage.weights, step.inputs.size()));
  renumber(stage.epilogue);
  const View output = Place(node.outputs[0], order);
  step.workload.stages = {stage};
  step.workload.output = framed(output.operand);
  step.output = output.location;
  program_.steps.push_back(std::move(step));
}

void Lowering::LowerNode(const Node& node, const Reshape& /*op*/) {
  const View from = Read(node.inputs[0]);
  const ValueId output = node.outputs[0];
  const Shape& shape = graph_.shape(output);
  if (const std::optional<Operand> seen = Reshaped(from.operand, shape)) {
    views_[output] = View{from.location, *seen};
    return;
  }
  // Where the two shapes have a common split, one copy reaches any layout.
  const std::optional<Shape> split = CommonSplit(from.operand.shape, shape);
  const Order row_major = Iota(shape.size());
  const View to = split ? Place(output, wanted_[output].value_or(row_major))
                        : NewView(Arrange(type(output), row_major));
  const auto shown = [&](const View& view) {
    const std::optional<Operand> operand =
        Reshaped(view.operand, split.value_or(from.operand.shape));
    HONE_CHECK(operand.has_value());
    return View{view.location, *operand};
  };
  Copy(node.name, shown(from), shown(to));
  views_[output] = to;
}

void Lowering::LowerNode(const Node& node, const Transpose& op) {
  const View input = Read(node.inputs[0]);
  views_[node.outputs[0]] = View{input.location, Transposed(input.operand, op.permutation)};
}

void Lowering::LowerNode(const Node& node, const Slice& op) {
  views_[node.outputs[0]] =
      Sliced(Read(node.inputs[0]), op, graph_.shape(node.outputs[0])[op.axis]);
}

void Lowering::LowerNode(const Node& node, const Concat& op) {
  const View output = Place(node.outputs[0], Inherit(node, node.inputs));
  int64_t start = 0;
  for (const ValueId input : node.inputs) {
    const int64_t extent = graph_.shape(input)[op.axis];
    const View to = Sliced(output, {op.axis, std::exchange(start, start + extent), 1}, extent);
    const View from = graph_.values[input].constant
                          ? ReadAlong(node.name, input, MemoryOrder(to.operand))
                          : Read(input);
    if (from != to) Copy(node.name, from, to);
  }
}

void Lowering::LowerNodes() {
  for (const Node& node : graph_.nodes)
    std::visit([&](const auto& op) { LowerNode(node, op); }, node.op);
}

// A workspace buffer that holds just the dense output becomes the caller's. Otherwise, copy.
void Lowering::Deliver(const Output& output) {
  const TensorType& wanted = type(output.value);
  const Operand dense = Arrange(wanted, Iota(wanted.shape.size()));
  const View view = Read(output.value);
  Buffer& buffer = program_.buffers[view.location.buffer];
  if (buffer.kind == Buffer::Kind::kWorkspace && buffer.bytes == wanted.bytes() &&
      view.operand == dense) {
    buffer.kind = Buffer::Kind::kOutput;
    program_.outputs.push_back({output.name, wanted, view.location.buffer});
  } else {
    Copy(output.name + " (layout)", view,
         {{program_.AddPort(Buffer::Kind::kOutput, output.name, wanted)}, dense});
  }
  if (!output.length) return;
  program_.outputs.back().type.bounded_axis = output.length->axis;
  program_.outputs.back().length = Read(output.length->count).location;
}

Program Lower(const Graph& graph) {
  Program program;
  Lowering lowering(graph, program);
  for (const ValueId input : graph.inputs) {
    const Value& value = graph.values[input];
    lowering.Bind(input, {{program.AddPort(Buffer::Kind::kInput, value.name, value.type)},
                          Arrange(value.type, Iota(value.type.shape.size()))});
  }
  lowering.LowerNodes();
  for (const Output& output : graph.outputs) lowering.Deliver(output);
  OverwriteDeadInputs(program);
  return program;
}

}  // namespace hone
