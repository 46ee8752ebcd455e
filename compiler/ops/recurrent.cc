// Operators over batches of sequences. RNN, GRU and LSTM are unrolled, after one product for the
// inputs of all steps.
#include <absl/strings/match.h>

#include <algorithm>
#include <array>

#include "compiler/ops/matmul.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/window.h"

namespace hone {
namespace {

constexpr int64_t kMostSteps = 10'000;

enum Input : uint8_t {
  kX,
  kInputWeights,
  kStateWeights,
  kBias,
  kLengths,
  kFirstState,
  kPeepholes = 7
};

struct Activation {
  const char* name;
  int parameters;  // None, alpha, or alpha and beta.
  std::map<std::string, Attribute> attributes = {};
};

Activation FindActivation(const std::string& name) {
  static const std::array<Activation, 11> kKnown = {{{"Affine", 2},
                                                     {"Elu", 1},
                                                     {"HardSigmoid", 2},
                                                     {"LeakyRelu", 1},
                                                     {"Relu", 0},
                                                     {"ScaledTanh", 2},
                                                     {"Sigmoid", 0},
                                                     {"Softplus", 0},
                                                     {"Softsign", 0},
                                                     {"Tanh", 0},
                                                     {"ThresholdedRelu", 1}}};
  for (const Activation& known : kKnown) {
    if (absl::EqualsIgnoreCase(name, known.name)) return known;
  }
  Refuse("activation '{}' is not one that ONNX defines", name);
}

// Those of one direction follow those of the other. Each uses up the parameters that it takes.
std::vector<Activation> ImportActivations(NodeImporter& node,
                                          const std::vector<std::string>& defaults,
                                          size_t directions) {
  std::vector<std::string> names = defaults;
  names.insert(names.end(), defaults.begin(), defaults.end());
  names = node.Take<std::vector<std::string>>("activations").value_or(names);
  if (names.size() != directions * defaults.size() && names.size() != 2 * defaults.size()) {
    Refuse("there are {} activations, not {}", names.size(), directions * defaults.size());
  }
  std::vector<Activation> activations;
  std::ranges::transform(names, std::back_inserter(activations), FindActivation);
  for (const auto& [parameter, number] : {std::pair("alpha", 1), std::pair("beta", 2)}) {
    const auto values = node.Take<std::vector<float>>(fmt::format("activation_{}", parameter))
                            .value_or(std::vector<float>{});
    auto next = values.begin();
    for (Activation& activation : activations) {
      if (activation.parameters >= number && next != values.end())
        activation.attributes[parameter] = *next++;
    }
  }
  return activations;
}

// All but two are also operators.
Formula Activated(GraphBuilder& g, int opset, const Activation& activation, const Formula& x) {
  NodeImporter node(g, opset, {g.Map(x)}, {true}, activation.attributes);
  if (const OnnxOperator* op = FindOperator(activation.name)) return g.In(op->import(node, g)[0]);
  const float alpha = node.Float("alpha", 1);
  if (activation.name == std::string("Affine")) return node.In(0) * alpha + node.Float("beta", 0);
  return Tanh(node.In(0) * node.Float("beta", 1)) * alpha;
}

// x times the transpose of `weights`, which every step then shares.
Formula Dense(GraphBuilder& g, ValueId x, ValueId weights) {
  if (g.dtype(x) != DType::kFloat32) return g.In(MatMul(g, x, MatrixTransposed(g, weights)));
  const Conv conv = {
      .batch = g.shape(x)[0], .channels = g.shape(x)[1], .filters = g.shape(weights)[0]};
  return g.In(EmitConv(g, conv, x, weights));
}

// The hidden state, and then an LSTM's cell. Each is [batch, hidden].
using State = std::vector<ValueId>;

// One direction of a layer. Gates lie side by side, in ONNX's order.
struct Layer {
  GraphBuilder& g;
  int opset;
  int64_t hidden;
  std::optional<float> clip;
  std::span<const Activation> activations = {};
  ValueId state_weights = 0;
  ValueId state_bias = 0;
  std::optional<ValueId> peepholes = std::nullopt;

  ValueId Gates(ValueId all, int64_t first, int64_t count = 1, int axis = 1) const {
    return g.Sliced(all, axis, first * hidden, count * hidden);
  }
  Formula Gate(ValueId all, int64_t gate) const { return g.In(Gates(all, gate)); }
  Formula Activate(size_t which, const Formula& x) const {
    return Activated(g, opset, activations[which],
                     clip ? Clip(x, x.Like(-*clip), x.Like(*clip)) : x);
  }
  ValueId AllGates(ValueId input, const State& state) const {
    return g.Map(Dense(g, state[0], state_weights) + g.In(input));
  }
};

// From one step's product of the input, with its bias, to the next state.
using Step = std::function<State(ValueId input, const State& state)>;

struct Cell {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  std::function<Step(const Layer&)> step;
  // Otherwise the state's bias is added to the input's.
  bool adds_state_bias = false;
};

Step RnnStep(const Layer& layer) {
  return [&](ValueId input, const State& state) -> State {
    return {layer.g.Map(layer.Activate(0, layer.g.In(layer.AllGates(input, state))))};
  };
}

ValueId GruBlend(GraphBuilder& g, const Formula& update, const Formula& candidate, ValueId old) {
  return g.Map((1 - update) * candidate + update * g.In(old));
}

Step GruStep(const Layer& layer) {
  const ValueId gate_weights = layer.Gates(layer.state_weights, 0, 2, 0);
  const ValueId candidate_weights = layer.Gates(layer.state_weights, 2, 1, 0);
  return [=, &layer](ValueId input, const State& state) -> State {
    GraphBuilder& g = layer.g;
    const ValueId gates =
        g.Map(layer.Activate(0, Dense(g, state[0], gate_weights) + g.In(layer.Gates(input, 0, 2))));
    const ValueId kept = g.Map(layer.Gate(gates, 1) * g.In(state[0]));
    const Formula candidate =
        layer.Activate(1, Dense(g, kept, candidate_weights) + layer.Gate(input, 2));
    return {GruBlend(g, layer.Gate(gates, 0), candidate, state[0])};
  };
}

Step LinearBeforeResetStep(const Layer& layer) {
  return [&](ValueId input, const State& state) -> State {
    const ValueId product = layer.AllGates(layer.state_bias, state);
    const auto gate = [&](int64_t which) {
      return layer.Activate(0, layer.Gate(product, which) + layer.Gate(input, which));
    };
    const Formula candidate =
        layer.Activate(1, gate(1) * layer.Gate(product, 2) + layer.Gate(input, 2));
    return {GruBlend(layer.g, gate(0), candidate, state[0])};
  };
}

template <bool kCoupled>
Step LstmStep(const Layer& layer) {
  return [&](ValueId input, const State& state) -> State {
    GraphBuilder& g = layer.g;
    const ValueId gates = layer.AllGates(input, state);
    const auto gate = [&](int64_t which, ValueId cell) {
      const Formula x = layer.Gate(gates, which);
      return layer.Activate(
          0, layer.peepholes ? x + layer.Gate(*layer.peepholes, which) * g.In(cell) : x);
    };
    const Formula admit = gate(0, state[1]);
    const Formula keep = kCoupled ? 1 - admit : gate(2, state[1]);
    const ValueId cell =
        g.Map(keep * g.In(state[1]) + admit * layer.Activate(1, layer.Gate(gates, 3)));
    const Formula shown = Activated(g, layer.opset, layer.activations[2], g.In(cell));
    return {g.Map(gate(1, cell) * shown), cell};
  };
}

void ExpectSequenceLengths(GraphBuilder& g, ValueId lengths, int64_t steps) {
  const Formula length = g.In(lengths);
  g.Expect(
      g.Map(Equal(length, Clip(length, length.Like(0), length.Like(static_cast<double>(steps))))),
      fmt::format("a value of sequence_lens is not from 0 to {}", steps));
}

// Each sequence's length as [batch, 1], unless all are known to be full.
std::optional<ValueId> ImportLengths(NodeImporter& node, GraphBuilder& g, int64_t steps,
                                     int64_t batch) {
  if (!node.has_input(kLengths)) return {};
  const ValueId lengths = g.Reshaped(node.input(kLengths), {batch, 1});
  const std::optional<Tensor> known = g.constant(lengths);
  if (known && std::ranges::count(known->ToWholes(), steps) == batch) return {};
  ExpectSequenceLengths(g, lengths, steps);
  return lengths;
}

// Returns every step's output as [steps * batch, hidden], and then the last state.
std::vector<ValueId> Unroll(GraphBuilder& g, const Step& step, ValueId inputs, State state,
                            std::optional<ValueId> lengths, bool reverse) {
  const int64_t batch = g.shape(state[0])[0];
  const int64_t steps = g.shape(inputs)[0] / batch;
  const Formula zero = g.In(inputs).Like(0);
  const auto if_running = [&](int64_t time, ValueId value, const Formula& otherwise) {
    if (!lengths) return value;
    const Formula length = g.In(*lengths);
    return g.Map(
        Select(Less(length.Like(static_cast<double>(time)), length), g.In(value), otherwise));
  };
  std::vector<ValueId> outputs(steps);
  for (int64_t count = 0; count < steps; ++count) {
    const int64_t time = reverse ? steps - 1 - count : count;
    const State next = step(g.Sliced(inputs, 0, time * batch, batch), state);
    outputs[time] = if_running(time, next[0], zero);
    for (size_t i = 0; i < state.size(); ++i) state[i] = if_running(time, next[i], g.In(state[i]));
  }
  std::vector<ValueId> results = {g.Joined(outputs, 0)};
  for (const ValueId last : state) results.push_back(if_running(0, last, zero));
  return results;
}

Results ImportRecurrent(NodeImporter& node, GraphBuilder& g, const Cell& cell) {
  const std::string direction = node.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const bool batch_first = node.Int("layout", 0) != 0;
  if (node.opset() < 7) node.Int("output_sequence", 0);
  // Between the model's layout and the one with the batch second.
  const auto swapped = [&](ValueId value) {
    return batch_first ? g.Transposed(value, {1, 0, 2}) : value;
  };
  for (const size_t index : {kX, kStateWeights}) {
    const ValueId value = node.input(index);
    if (g.rank(value) != 3 || g.size(value) == 0)
      Refuse("input {} has shape {}, and needs three axes that are not empty", index,
             ToString(g.shape(value)));
  }
  const ValueId x = swapped(node.input(kX));
  const int64_t steps = g.shape(x)[0];
  const int64_t batch = g.shape(x)[1];
  const int64_t features = g.shape(x)[2];
  const int64_t hidden = g.shape(node.input(kStateWeights))[2];
  const int64_t width = cell.gates * hidden;
  if (node.Int("hidden_size", hidden) != hidden)
    Refuse("hidden_size is not {}, as in the weights", hidden);
  if (steps > kMostSteps) Refuse("{} steps are over the limit of {}", steps, kMostSteps);
  const std::vector<Activation> activations = ImportActivations(node, cell.activations, directions);
  const std::optional<ValueId> lengths = ImportLengths(node, g, steps, batch);

  Layer layer = {g, node.opset(), hidden, node.Take<float>("clip")};
  std::vector<std::vector<ValueId>> parts(1 + cell.states);
  for (int64_t way = 0; way < directions; ++way) {
    // This direction's part of an input, or zeros.
    const auto part = [&](size_t index, const Shape& shape) {
      if (index >= kBias && !node.has_input(index)) return g.Fill(shape, 0, g.dtype(x));
      const bool is_state = index >= kFirstState && index < kPeepholes;
      const ValueId all = is_state ? swapped(node.input(index)) : node.input(index);
      TensorType wanted = {g.dtype(x), shape};
      wanted.shape.insert(wanted.shape.begin(), directions);
      if (g.type(all) != wanted)
        Refuse("input {} is {}, not {}", index, ToString(g.type(all)), ToString(wanted));
      return g.Reshaped(g.Sliced(all, 0, way, 1), shape);
    };
    const ValueId biases = part(kBias, {2 * width});
    layer.activations = std::span(activations).subspan(way * cell.activations.size());
    layer.state_weights = part(kStateWeights, {width, hidden});
    layer.state_bias = g.Sliced(biases, 0, width, width);
    if (node.has_input(kPeepholes))
      layer.peepholes = g.Reshaped(part(kPeepholes, {3 * hidden}), {1, 3 * hidden});
    Formula bias = g.In(g.Sliced(biases, 0, 0, width));
    if (!cell.adds_state_bias) bias = g.In(g.Map(bias + g.In(layer.state_bias)));
    const ValueId rows = g.Reshaped(x, {steps * batch, features});
    const ValueId inputs = g.Map(Dense(g, rows, part(kInputWeights, {width, features})) + bias);
    State state;
    for (size_t i = 0; i < cell.states; ++i)
      state.push_back(part(kFirstState + i, {batch, hidden}));
    const auto results =
        Unroll(g, cell.step(layer), inputs, state, lengths, way == 1 || direction == "reverse");
    parts[0].push_back(g.Reshaped(results[0], {steps, 1, batch, hidden}));
    for (size_t i = 1; i < parts.size(); ++i)
      parts[i].push_back(g.Reshaped(results[i], {1, batch, hidden}));
  }
  const ValueId y = g.Joined(parts[0], 1);
  Results results = batch_first ? g.Transposed(y, {2, 0, 1, 3}) : y;
  for (size_t i = 1; i < parts.size(); ++i) results.push_back(swapped(g.Joined(parts[i], 0)));
  return results;
}

Results ImportRnn(NodeImporter& node, GraphBuilder& g) {
  return ImportRecurrent(node, g, {1, 1, {"Tanh"}, RnnStep});
}

Results ImportGru(NodeImporter& node, GraphBuilder& g) {
  const bool linear = node.Int("linear_before_reset", 0) != 0;
  return ImportRecurrent(
      node, g, {3, 1, {"Sigmoid", "Tanh"}, linear ? LinearBeforeResetStep : GruStep, linear});
}

Results ImportLstm(NodeImporter& node, GraphBuilder& g) {
  const bool coupled = node.Int("input_forget", 0) != 0;
  return ImportRecurrent(
      node, g, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, coupled ? LstmStep<true> : LstmStep<false>});
}

Results ImportReverseSequence(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const Shape shape = g.shape(x);
  const int batch_axis = NormalizeAxis(node.Int("batch_axis", 1), shape.size());
  const int time_axis = NormalizeAxis(node.Int("time_axis", 0), shape.size());
  if (batch_axis == time_axis) Refuse("batch_axis and time_axis are the same");
  if (g.size(x) == 0) return x;
  Shape along(shape.size(), 1);
  along[batch_axis] = shape[batch_axis];
  const ValueId lengths = g.Reshaped(node.input(1), along);
  ExpectSequenceLengths(g, lengths, shape[time_axis]);
  const Formula time = g.In(g.Positions(shape[time_axis], time_axis, g.rank(x)));
  const ValueId source = g.Map(Select(Less(time, g.In(lengths)), g.In(lengths) - time - 1, time));
  return g.Map(At(g.In(x), g.rank(x) - 1 - time_axis, g.In(source)));
}

}  // namespace

std::vector<OnnxOperator> RecurrentOperators() {
  constexpr const char* kLimits = "From 1 to 10,000 steps, which are unrolled";
  return {{"GRU", 3, 6, ImportGru, kLimits},
          {"LSTM", 3, 8, ImportLstm, kLimits},
          {"ReverseSequence", 2, 2, ImportReverseSequence},
          {"RNN", 3, 6, ImportRnn, kLimits}};
}

}  // namespace hone
