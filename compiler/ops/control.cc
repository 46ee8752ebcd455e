// If, Loop and Scan.
#include <algorithm>
#include <array>

#include "compiler/ops/gather.h"
#include "compiler/ops/operators.h"

namespace hone {
namespace {

using Values = std::vector<ValueId>;

constexpr size_t kMostLoopInputs = 4096;
constexpr int64_t kMostUnrolledTurns = 1024;
// Scan outputs get room for every turn that the trip count allows, if that is no more than this.
constexpr int64_t kMostScannedElements = int64_t{1} << 26;
// Otherwise they get this much, within these numbers of turns.
constexpr int64_t kOpenScannedElements = int64_t{1} << 22;
constexpr int64_t kLeastOpenTurns = 16;
constexpr int64_t kMostOpenTurns = 4096;

ValueId ScalarOf(GraphBuilder& g, ValueId value, DType dtype, const char* what) {
  if (g.items(value) != nullptr || g.size(value) != 1 || g.dtype(value) != dtype) {
    Refuse("{} must be one {}, not {}", what, Name(dtype), ToString(g.type(value)));
  }
  return g.Reshaped(value, {});
}

ValueId Condition(GraphBuilder& g, ValueId value) {
  return ScalarOf(g, value, DType::kBool, "the condition");
}

std::vector<TensorType> TypesOf(const GraphBuilder& g, const Values& values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const ValueId value : values) types.push_back(g.type(value));
  return types;
}

// The axis, if any, along which the two branches' results may differ in extent.
std::optional<int> VaryingAxis(const GraphBuilder& g, ValueId a, ValueId b) {
  if (g.items(a) != nullptr || g.items(b) != nullptr)
    Refuse("it can give a sequence only if its condition is known when compiling");
  std::vector<int> axes;
  for (int axis = 0; axis < std::min(g.rank(a), g.rank(b)); ++axis) {
    if (g.shape(a)[axis] != g.shape(b)[axis] || g.count(a, axis) || g.count(b, axis))
      axes.push_back(axis);
  }
  if (g.dtype(a) != g.dtype(b) || g.rank(a) != g.rank(b) || axes.size() > 1 ||
      (!axes.empty() && g.size(a) + g.size(b) == 0)) {
    Refuse("its branches give {} and {}, which may differ only along one axis", ToString(g.type(a)),
           ToString(g.type(b)));
  }
  return axes.empty() ? std::nullopt : std::optional(axes[0]);
}

Results ImportIf(NodeImporter& node, GraphBuilder& g) {
  const std::array branches = {node.Graph("then_branch"), node.Graph("else_branch")};
  const ValueId condition = Condition(g, node.input(0));
  if (const std::optional<Tensor> known = g.constant(condition))
    return branches[known->Whole(0) != 0 ? 0 : 1].import({});

  std::vector<Body> bodies(2);
  std::array<Results, 2> given;
  for (const int side : {0, 1}) {
    bodies[side].parameters = {g.Parameter(g.type(condition))};
    Require(g.Record(bodies[side], [&] { given[side] = branches[side].import({}); }));
  }
  if (given[0].size() != given[1].size()) Refuse("its branches differ in their count of outputs");
  // A result that varies comes at the larger of its two extents, followed by its real one.
  std::vector<std::optional<int>> axes;
  for (size_t index = 0; index < given[0].size(); ++index) {
    const std::optional<int> axis =
        axes.emplace_back(VaryingAxis(g, given[0][index], given[1][index]));
    for (const int side : {0, 1}) {
      const ValueId own = given[side][index];
      Values& results = bodies[side].results;
      if (!axis && g.size(own) > 0) results.push_back(own);
      if (!axis) continue;
      const int64_t missing =
          std::max<int64_t>(g.shape(given[1 - side][index])[*axis] - g.shape(own)[*axis], 0);
      Require(g.Record(bodies[side], [&] {
        results.insert(results.end(),
                       {g.Padded(g.Unbounded(own), *axis, 0, missing), g.Extent(own, *axis)});
      }));
    }
  }
  const std::vector<TensorType> types = TypesOf(g, bodies[0].results);
  const Values outputs = g.EmitRegions(If{}, {condition}, std::move(bodies), types);
  Results results;
  for (size_t next = 0; const std::optional<int> axis : axes) {
    const ValueId first = given[0][results.size()];
    const ValueId value = axis || g.size(first) > 0 ? outputs[next++] : first;
    results.push_back(axis ? g.Bounded(value, *axis, outputs[next++]) : value);
  }
  return results;
}

// What one turn of a loop gives.
struct Turn {
  ValueId goes_on;
  Values carried;
  Values scanned;
};

struct Iteration {
  ValueId trips;
  ValueId starts;
  Values initial;
  std::function<Turn(ValueId counter, const Values& carried)> turn;
};

Shape Stacked(int64_t count, Shape shape) {
  shape.insert(shape.begin(), count);
  return shape;
}

void RequireFixedShapes(const GraphBuilder& g, const Values& values) {
  for (const ValueId value : values) {
    if (g.items(value) != nullptr || g.length(value))
      Refuse("a value that it carries or scans has no fixed shape");
  }
}

int64_t RoomFor(const GraphBuilder& g, const Values& scanned, int64_t most_turns, bool exactly) {
  int64_t each = 1;
  for (const ValueId value : scanned) each += g.size(value);
  if (scanned.empty() || exactly || most_turns <= kMostScannedElements / each) return most_turns;
  return std::min(most_turns,
                  std::clamp(kOpenScannedElements / each, kLeastOpenTurns, kMostOpenTurns));
}

// The region carries whether to go on, the counter, and the loop's own values. What is empty stays
// outside.
class RegionLoop {
 public:
  RegionLoop(GraphBuilder& g, const Iteration& loop)
      : g_(g), loop_(loop), trips_(g.intervals(loop.trips)[0]) {}

  Status Build() {
    return g_.Record(body_, [&] { BuildBody(); });
  }

  Results Emit() && {
    Values initial = {
        g_.Map(And(g_.In(loop_.starts), Less(g_.In(g_.Whole(0)), g_.In(loop_.trips)))),
        g_.Whole(0)};
    std::ranges::copy_if(loop_.initial, std::back_inserter(initial),
                         [&](ValueId value) { return g_.size(value) > 0; });
    std::vector<TensorType> types = TypesOf(g_, body_.results);
    for (size_t index = initial.size(); index < types.size(); ++index)
      types[index].shape[0] = room_;
    const Values outputs =
        g_.EmitRegions(Loop{static_cast<int>(initial.size())}, initial, {std::move(body_)}, types);
    Results results;
    size_t next = 2;
    for (const ValueId value : loop_.initial)
      results.push_back(g_.size(value) > 0 ? outputs[next++] : value);
    for (const ValueId row : scanned_) {
      const Shape shape = Stacked(room_, g_.shape(row));
      Require(CheckShape(shape));
      const ValueId table = ElementCount(shape) > 0 ? g_.Reshaped(outputs[next++], shape)
                                                    : g_.Fill(shape, 0, g_.dtype(row));
      results.push_back(takes_all_trips_ ? table : g_.Bounded(table, 0, outputs[1]));
    }
    return results;
  }

 private:
  bool IsTrue(ValueId condition) const { return g_.intervals(condition)[0].low == 1; }

  void BuildBody() {
    RequireFixedShapes(g_, loop_.initial);
    const int64_t most_turns = std::max<int64_t>(trips_.high, 0);
    const ValueId counter =
        g_.Parameter({DType::kInt64, {}}, Interval{0, std::max<int64_t>(most_turns - 1, 0)});
    Values carried;
    for (const ValueId value : loop_.initial)
      carried.push_back(g_.size(value) > 0 ? g_.Parameter(g_.type(value)) : value);
    const Turn turn = loop_.turn(counter, carried);
    RequireFixedShapes(g_, turn.carried);
    RequireFixedShapes(g_, turn.scanned);
    takes_all_trips_ = trips_.fixed() && IsTrue(loop_.starts) && IsTrue(turn.goes_on);
    if (takes_all_trips_ && most_turns == INT64_MAX) Refuse("it never ends");

    const ValueId done = g_.Map(g_.In(counter) + 1);
    Carry(g_.Parameter({DType::kBool, {}}),
          g_.Map(And(g_.In(turn.goes_on), Less(g_.In(done), g_.In(loop_.trips)))));
    Carry(counter, done);
    for (size_t index = 0; index < carried.size(); ++index)
      Carry(carried[index], turn.carried[index]);
    scanned_ = turn.scanned;
    room_ = RoomFor(g_, scanned_, most_turns, takes_all_trips_);
    if (room_ < most_turns) {
      g_.Expect(
          g_.Map(Less(g_.In(counter), g_.In(g_.Whole(room_)))),
          fmt::format("the scan outputs have room for {} turns; give the loop a fixed trip count",
                      room_));
    }
    for (const ValueId row : scanned_) {
      if (room_ > 0 && g_.size(row) > 0)
        body_.results.push_back(g_.Reshaped(row, {1, g_.size(row)}));
    }
  }

  void Carry(ValueId parameter, ValueId next) {
    if (g_.type(parameter) != g_.type(next)) {
      Refuse("a value that it carries changes from {} to {}", ToString(g_.type(parameter)),
             ToString(g_.type(next)));
    }
    if (g_.size(next) == 0) return;
    body_.parameters.push_back(parameter);
    body_.results.push_back(next);
  }

  GraphBuilder& g_;
  const Iteration& loop_;
  const Interval trips_;
  Body body_;
  Values scanned_;
  int64_t room_ = 0;
  bool takes_all_trips_ = false;
};

// Nothing if the count of turns is not small, or not known.
std::optional<Results> Unroll(GraphBuilder& g, const Iteration& loop, size_t scan_count) {
  const std::optional<Tensor> trips = g.constant(loop.trips);
  if (!trips) return std::nullopt;
  Turn turn = {loop.starts, loop.initial, {}};
  std::vector<Values> rows(scan_count);
  for (int64_t counter = 0; counter < trips->Whole(0); ++counter) {
    const std::optional<Tensor> goes_on = g.constant(turn.goes_on);
    if (!goes_on || counter == kMostUnrolledTurns) return std::nullopt;
    if (goes_on->Whole(0) == 0) break;
    turn = loop.turn(g.Whole(counter), turn.carried);
    RequireFixedShapes(g, turn.scanned);
    for (size_t index = 0; index < scan_count; ++index) {
      rows[index].push_back(
          g.Reshaped(turn.scanned[index], Stacked(1, g.shape(turn.scanned[index]))));
    }
  }
  Results results;
  results.assign(turn.carried.begin(), turn.carried.end());
  for (const Values& each : rows) {
    if (each.empty()) return std::nullopt;
    results.push_back(g.Joined(each, 0));
  }
  return results;
}

// The final carried values, then the scan outputs.
Results Iterate(GraphBuilder& g, const Iteration& loop, size_t scan_count) {
  RegionLoop region(g, loop);
  const Status status = region.Build();
  if (status.ok()) return std::move(region).Emit();
  std::optional<Results> unrolled = Unroll(g, loop, scan_count);
  if (!unrolled)
    Refuse("{}; nor can it be unrolled, which takes a fixed count of up to {} turns",
           Message(status), kMostUnrolledTurns);
  return *std::move(unrolled);
}

// Where a body declares an extent that depends on the data here, the run holds it to its word.
Results ImportTurn(GraphBuilder& g, const Subgraph& body, const Values& inputs) {
  Results results = body.import(inputs);
  for (size_t index = 0; index < results.size(); ++index) {
    const std::optional<Length> length = g.length(results[index]);
    const Shape& declared = body.output_shapes[index];
    if (length && std::ssize(declared) == g.rank(results[index]) && declared[length->axis] > 0) {
      results[index] = g.Settled(results[index], declared[length->axis]);
    }
  }
  return results;
}

Values InputRange(const NodeImporter& node, size_t begin, size_t end) {
  Values values;
  for (size_t index = begin; index < end; ++index) values.push_back(node.input(index));
  return values;
}

Results ImportLoop(NodeImporter& node, GraphBuilder& g) {
  const Subgraph body = node.Graph("body");
  const Values initial = InputRange(node, 2, node.inputs().size());
  if (body.output_shapes.size() <= initial.size()) Refuse("its body lacks an output");
  const ValueId yes = g.Fill({}, 1, DType::kBool);
  const auto turn = [&](ValueId counter, Values inputs) {
    inputs.insert(inputs.begin(),
                  {counter, node.has_input(1) ? g.Reshaped(yes, g.shape(node.input(1))) : yes});
    const Results all = ImportTurn(g, body, inputs);
    const auto scanned = all.begin() + 1 + std::ssize(initial);
    return Turn{Condition(g, all[0]), {all.begin() + 1, scanned}, {scanned, all.end()}};
  };
  return Iterate(g,
                 {node.has_input(0) ? ScalarOf(g, node.input(0), DType::kInt64, "the trip count")
                                    : g.Whole(INT64_MAX),
                  node.has_input(1) ? Condition(g, node.input(1)) : yes, initial, turn},
                 body.output_shapes.size() - 1 - initial.size());
}

Shape OneForEach(NodeImporter& node, const std::string& name, size_t count) {
  Shape values = node.Take<Shape>(name).value_or(Shape(count));
  if (values.size() != count) Refuse("'{}' must have {} entries", name, count);
  return values;
}

Results ImportScan(NodeImporter& node, GraphBuilder& g) {
  if (node.opset() < 9) Refuse("the batched form of opset 8 is not supported");
  const Subgraph body = node.Graph("body");
  const auto scan_inputs = static_cast<size_t>(node.Need<int64_t>("num_scan_inputs"));
  const size_t states = node.inputs().size() - scan_inputs;
  if (scan_inputs < 1 || scan_inputs > node.inputs().size() || body.output_shapes.size() < states) {
    Refuse("num_scan_inputs does not fit its inputs and its body");
  }
  const size_t scan_outputs = body.output_shapes.size() - states;
  const Values scanned = InputRange(node, states, node.inputs().size());
  Shape axes = OneForEach(node, "scan_input_axes", scan_inputs);
  const Shape backward = OneForEach(node, "scan_input_directions", scan_inputs);
  for (size_t index = 0; index < scan_inputs; ++index) {
    axes[index] = NormalizeAxis(axes[index], g.rank(scanned[index]));
    if (g.shape(scanned[index])[axes[index]] != g.shape(scanned[0])[axes[0]])
      Refuse("its scan inputs differ in length");
  }
  const int64_t trips = g.shape(scanned[0])[axes[0]];
  const ValueId yes = g.Fill({}, 1, DType::kBool);
  const auto turn = [&](ValueId counter, Values inputs) {
    for (size_t index = 0; index < scan_inputs; ++index) {
      const ValueId position =
          backward[index] != 0 ? g.Map(static_cast<double>(trips - 1) - g.In(counter)) : counter;
      inputs.push_back(Gather(g, scanned[index], static_cast<int>(axes[index]), position));
    }
    const Results all = ImportTurn(g, body, inputs);
    const auto split = all.begin() + static_cast<int64_t>(states);
    return Turn{yes, {all.begin(), split}, {split, all.end()}};
  };
  Results results =
      Iterate(g, {g.Whole(trips), yes, InputRange(node, 0, states), turn}, scan_outputs);
  const Shape places = OneForEach(node, "scan_output_axes", scan_outputs);
  const Shape reversed = OneForEach(node, "scan_output_directions", scan_outputs);
  for (size_t index = 0; index < scan_outputs; ++index) {
    ValueId& table = results[states + index];
    if (reversed[index] != 0) table = g.Sliced(table, 0, trips - 1, trips, -1);
    Shape order = Iota(g.rank(table));
    std::rotate(order.begin(), order.begin() + 1,
                order.begin() + 1 + NormalizeAxis(places[index], order.size()));
    table = g.Transposed(table, order);
  }
  return results;
}

}  // namespace

std::vector<OnnxOperator> ControlOperators() {
  return {{"If", 1, 1, ImportIf,
           "Unless the condition is known when compiling, the branches give tensors that differ "
           "along one axis at most"},
          {"Loop", 0, kMostLoopInputs, ImportLoop,
           "Carried values keep their shapes, unless a fixed count of up to 1024 turns lets the "
           "loop be unrolled. "
           "Without a bound on the trip count, scan outputs have room for 16 to 4096 turns, by "
           "their size"},
          {"Scan", 0, kMostLoopInputs, ImportScan, "From opset 9"}};
}

}  // namespace hone
