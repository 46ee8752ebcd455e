#include <algorithm>
#include <numeric>

#include "base/numbers.h"
#include "compiler/program/program.h"

namespace hone {
namespace {

// A conv reads an image with up to this many channels in any layout, at full speed.
constexpr int64_t kFewChannels = 4;
// Pixels whose distance is a multiple of this share too few cache sets.
constexpr int64_t kAliasingBytes = 1024;

struct View {
  Location location;
  Operand operand;
};

// Axes from outermost to innermost.
using Order = std::vector<size_t>;

Order RowMajor(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order ChannelsLast(size_t rank) {
  Order order = RowMajor(rank);
  std::rotate(order.begin() + kChannelAxis, order.begin() + kChannelAxis + 1, order.end());
  return order;
}

Order OrderOf(const Operand& operand) {
  Order order = RowMajor(operand.shape.size());
  std::ranges::stable_sort(order, std::greater(), [&](size_t axis) {
    return operand.strides[axis] == 0 ? INT64_MAX : operand.strides[axis];
  });
  return order;
}

Operand Arrange(const TensorType& type, const Order& order, bool spread_pixels) {
  Operand operand = {type.dtype, type.shape, Shape(order.size())};
  const int64_t size = SizeOf(type.dtype);
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (type.shape[*axis] != 1) operand.strides[*axis] = stride;
    stride *= type.shape[*axis];
    if (spread_pixels && axis == order.rbegin() && stride * size % kAliasingBytes == 0) {
      stride += kCacheLineBytes / size;
    }
  }
  return operand;
}

// The strides that show the same elements in a new shape, if there are any.
std::optional<Shape> ReshapedStrides(const Operand& from, const Shape& shape) {
  Shape strides(shape.size());
  size_t source = from.shape.size();
  int64_t run = 1;  // Elements left in the current evenly spaced run.
  int64_t stride = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    while (run % shape[axis] != 0) {
      if (from.shape[--source] == 1) continue;
      if (run == 1) stride = from.strides[source];
      if (from.strides[source] != stride * run) return std::nullopt;
      run *= from.shape[source];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return strides;
}

View Slice(View view, int axis, int64_t start, int64_t extent) {
  view.location.offset += start * view.operand.strides[axis] * SizeOf(view.operand.dtype);
  view.operand.shape[axis] = extent;
  if (extent == 1) view.operand.strides[axis] = 0;
  return view;
}

class Lowering {
 public:
  explicit Lowering(const Graph& graph)
      : graph_(graph), uses_(graph), views_(graph.values.size()) {}

  Program Run() && {
    for (const ValueId input : graph_.inputs) {
      const Value& value = graph_.values[input];
      views_[input] =
          DenseView(program_.AddPort(Buffer::Kind::kInput, value.name, value.type), input);
    }
    for (const Node& node : graph_.nodes) {
      std::visit([&](const auto& op) { LowerNode(node, op); }, node.op);
    }
    for (const Output& output : graph_.outputs) Deliver(output);
    OverwriteDeadInputs(program_);
    return std::move(program_);
  }

 private:
  View DenseView(int buffer, ValueId value) const {
    const TensorType& type = graph_.values[value].type;
    return {{buffer}, Arrange(type, RowMajor(type.shape.size()), false)};
  }

  View NewView(const Operand& operand) {
    return {{program_.AddBuffer({Buffer::Kind::kWorkspace, operand.extent_bytes()})}, operand};
  }

  View Read(ValueId value) {
    std::optional<View>& view = views_[value];
    if (view) return *view;
    const Value& constant = graph_.values[value];
    HONE_CHECK(constant.constant.has_value());
    return view.emplace(DenseView(
        program_.AddBuffer({Buffer::Kind::kConstant, constant.type.bytes(), constant.constant}),
        value));
  }

  // Where `value` is to be written: inside the first Concat that reads it, or in a new buffer.
  View Place(ValueId value, const Order& order, int depth = 0) {
    constexpr int kMaxNesting = 256;
    std::optional<View>& view = views_[value];
    if (view) return *view;
    const TensorType& type = graph_.values[value].type;
    bool spread = type.shape.size() > 2 && order == ChannelsLast(type.shape.size());
    for (const int reader : uses_.readers[value]) {
      if (reader == Uses::kOutside) continue;
      const Node& node = graph_.nodes[reader];
      if (const auto* concat = std::get_if<Concat>(&node.op); concat && depth < kMaxNesting) {
        int64_t start = 0;
        for (auto input = node.inputs.begin(); *input != value; ++input) {
          start += graph_.shape(*input)[concat->axis];
        }
        return view.emplace(Slice(Place(node.outputs[0], order, depth + 1), concat->axis, start,
                                  type.shape[concat->axis]));
      }
      spread = spread && node.stage() != nullptr;
    }
    return view.emplace(NewView(Arrange(type, order, spread)));
  }

  View Copy(const std::string& name, const View& from, const View& to) {
    program_.steps.push_back(
        {name, Workload::Copy(from.operand, to.operand), {from.location}, to.location});
    return to;
  }

  // Makes a copy with channels last the home of a value that an anchor reads, if it needs one.
  void PrepareImage(const Node& node, ValueId value) {
    const View view = Read(value);
    const Shape& shape = view.operand.shape;
    const Stage& stage = *node.stage();
    const auto* conv = std::get_if<Conv>(&stage.anchor);
    if (shape != FromImage(InputImage(stage.anchor), graph_.shape(node.outputs[0]).size()) ||
        view.operand.strides[kChannelAxis] <= 1 ||
        (conv != nullptr && conv->groups == 1 && conv->channels <= kFewChannels)) {
      return;
    }
    views_[value] = Copy(
        node.name + " (layout)", view,
        NewView(Arrange(graph_.values[value].type, ChannelsLast(shape.size()), shape.size() > 2)));
  }

  Order OrderOfLargestInput(const Node& node) {
    const Shape& shape = graph_.shape(node.outputs[0]);
    if (uses_.readers[node.outputs[0]] != std::vector{Uses::kOutside}) {
      for (const ValueId input : node.inputs) {
        if (graph_.shape(input) != shape) continue;
        const Operand operand = Read(input).operand;
        const bool channels_last = shape.size() > 2 && operand.strides[kChannelAxis] == 1;
        return channels_last ? ChannelsLast(shape.size()) : OrderOf(operand);
      }
    }
    return RowMajor(shape.size());
  }

  void LowerNode(const Node& node, const Compute& /*op*/) {
    Stage stage = *node.stage();
    const size_t rank = graph_.shape(node.outputs[0]).size();
    for (const int index : stage.prologue.Inputs()) PrepareImage(node, node.inputs[index]);
    const View output = Place(node.outputs[0],
                              stage.elementwise() ? OrderOfLargestInput(node) : ChannelsLast(rank));

    const auto framed = [&](Operand operand) {
      operand.shape = WithRank(operand.shape, rank);
      operand.strides.insert(operand.strides.begin(), rank - operand.strides.size(), 0);
      if (stage.elementwise()) return operand;
      return Operand{operand.dtype, AsImage(operand.shape), AsImage(operand.strides, 0)};
    };
    Step step = {node.name, {{}, {}, framed(output.operand)}, {}, output.location};
    const auto add_input = [&](int index) {
      const View view = Read(node.inputs[index]);
      step.inputs.push_back(view.location);
      step.workload.inputs.push_back(framed(view.operand));
    };
    const auto renumber = [&](Formula& formula) {
      std::vector<int> order = formula.Inputs();
      const auto first = static_cast<int>(step.inputs.size());
      std::ranges::for_each(order, add_input);
      formula = formula.Substitute([&](int index) {
        return Formula::Input(first +
                              static_cast<int>(std::ranges::find(order, index) - order.begin()));
      });
    };
    renumber(stage.prologue);
    if (stage.weights >= 0) add_input(std::exchange(stage.weights, step.inputs.size()));
    renumber(stage.epilogue);
    step.workload.stages = {stage};
    program_.steps.push_back(std::move(step));
  }

  void LowerNode(const Node& node, const Reshape& /*op*/) {
    View view = Read(node.inputs[0]);
    const Shape& shape = graph_.shape(node.outputs[0]);
    const std::optional<Shape> strides = ReshapedStrides(view.operand, shape);
    if (!strides) view = Copy(node.name, view, NewView(DenseView(0, node.inputs[0]).operand));
    view.operand = {view.operand.dtype, shape, strides.value_or(DenseStrides(shape))};
    views_[node.outputs[0]] = view;
  }

  void LowerNode(const Node& node, const Transpose& transpose) {
    const View input = Read(node.inputs[0]);
    View view = {input.location, {input.operand.dtype, graph_.shape(node.outputs[0]), {}}};
    for (const int64_t axis : transpose.permutation) {
      view.operand.strides.push_back(input.operand.strides[axis]);
    }
    views_[node.outputs[0]] = view;
  }

  void LowerNode(const Node& node, const Concat& concat) {
    const View output = Place(node.outputs[0], OrderOf(Read(node.inputs[0]).operand));
    int64_t start = 0;
    for (const ValueId input : node.inputs) {
      const View from = Read(input);
      const View to = Slice(output, concat.axis, start, from.operand.shape[concat.axis]);
      if (from.location != to.location || from.operand != to.operand) Copy(node.name, from, to);
      start += from.operand.shape[concat.axis];
    }
  }

  // A workspace buffer that holds just the dense output becomes the caller's. Otherwise, copy.
  void Deliver(const Output& output) {
    const TensorType& type = graph_.values[output.value].type;
    const View view = Read(output.value);
    Buffer& buffer = program_.buffers[view.location.buffer];
    if (buffer.kind == Buffer::Kind::kWorkspace && buffer.bytes == type.bytes() &&
        view.operand.strides == DenseStrides(type.shape)) {
      buffer.kind = Buffer::Kind::kOutput;
      program_.outputs.push_back({output.name, type, view.location.buffer});
      return;
    }
    Copy(output.name + " (layout)", view,
         DenseView(program_.AddPort(Buffer::Kind::kOutput, output.name, type), output.value));
  }

  const Graph& graph_;
  const Uses uses_;
  std::vector<std::optional<View>> views_;
  Program program_;
};

}  // namespace

Program Lower(const Graph& graph) { return Lowering(graph).Run(); }

}  // namespace hone
