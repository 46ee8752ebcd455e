// Operators that cut, join or extend an axis.
#include "compiler/ops/slice.h"

#include <algorithm>

#include "base/numbers.h"
#include "compiler/ops/operators.h"

namespace hone {
namespace {

Results ImportConcat(NodeImporter& node, GraphBuilder& g) {
  int rank = 0;
  for (const ValueId input : node.inputs()) rank = std::max(rank, g.rank(input));
  return g.Joined(node.inputs(), NormalizeAxis(node.Need<int64_t>("axis"), rank));
}

Results ImportSplit(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const int axis = node.Axis(0, g.rank(x));
  const int64_t extent = g.shape(x)[axis];
  const auto count = static_cast<int64_t>(node.output_count());
  if (count == 0 || node.Int("num_outputs", count) != count)
    Refuse("num_outputs is not its count of outputs");
  Shape sizes = node.Ints("split", 1, 13);
  for (int64_t left = extent, part = sizes.empty() ? 0 : count; part < count; ++part) {
    sizes.push_back(std::min(left, CeilDiv(extent, count)));
    left -= sizes.back();
  }
  Results parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > extent - start) break;
    parts.push_back(g.Sliced(x, axis, std::exchange(start, start + size), size));
  }
  if (start != extent || std::ssize(parts) != count || std::ssize(sizes) != count) {
    Refuse("cannot split an axis of {} into {} parts of {}", extent, count, ToString(sizes));
  }
  return parts;
}

Results ImportSlice(NodeImporter& node, GraphBuilder& g) {
  ValueId value = node.input(0);
  const Shape starts = node.Ints("starts", 1, 10);
  const Shape ends = node.Ints("ends", 2, 10);
  const auto [axes, steps] = SlicedAxes(node, g.rank(value), starts.size(), ends.size());
  for (size_t index = 0; index < axes.size(); ++index) {
    const auto axis = static_cast<int>(axes[index]);
    const int64_t extent = g.shape(value)[axis];
    if (extent == 0) continue;
    const int64_t step = std::clamp(steps[index], -extent, extent);
    const auto place = [&](int64_t position, int64_t lowest) {
      return std::clamp(position < 0 ? position + extent : position, lowest,
                        step > 0 ? extent : extent - 1);
    };
    const int64_t start = place(starts[index], 0);
    const int64_t end = RunsToStart(ends[index], step) ? -1 : place(ends[index], step > 0 ? 0 : -1);
    const int64_t length = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
    value = g.Sliced(value, axis, start, CeilDiv(length, std::abs(step)), step);
  }
  return value;
}

// Where the padding at `position`, which is outside the axis, takes its value from.
int64_t PadSource(const std::string& mode, int64_t position, int64_t extent) {
  if (mode == "edge" || extent == 1) return std::clamp<int64_t>(position, 0, extent - 1);
  const int64_t period = mode == "wrap" ? extent : 2 * extent - 2;
  const int64_t phase = (position % period + period) % period;
  return phase < extent ? phase : period - phase;
}

ValueId PadFromInside(GraphBuilder& g, const std::string& mode, ValueId value, int axis,
                      int64_t before, int64_t after) {
  constexpr int64_t kMostPadding = int64_t{1} << 22;
  value = g.Padded(value, axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
  const int64_t extent = g.shape(value)[axis];
  if (extent == 0 || std::max(before, after) > kMostPadding) {
    Refuse("an axis of {} cannot be padded by {} and {} in mode {}", extent, before, after, mode);
  }
  const auto border = [&](int64_t first, int64_t count) {
    Shape sources = Iota(count);
    for (int64_t& source : sources) source = PadSource(mode, first + source, extent);
    return g.Taken(value, axis, sources);
  };
  before = std::max<int64_t>(before, 0);
  return g.Joined({border(-before, before), value, border(extent, std::max<int64_t>(after, 0))},
                  axis);
}

Results ImportPad(NodeImporter& node, GraphBuilder& g) {
  ValueId value = node.input(0);
  const std::string mode = node.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Shape pads = node.Ints("pads", 1, 11);
  const Shape axes =
      node.has_input(3) ? NormalizeAxes(node.Ints("axes", 3), g.rank(value)) : Iota(g.rank(value));
  if (pads.size() != 2 * axes.size()) {
    Refuse("pads {} do not fit an input of {}", ToString(pads), ToString(g.shape(value)));
  }
  const ValueId fill = node.has_input(2) && g.size(node.input(2)) > 0
                           ? g.Reshaped(node.input(2), {})
                           : g.Fill({}, node.Float("value", 0), g.dtype(value));
  for (size_t index = axes.size(); index-- > 0;) {
    const auto axis = static_cast<int>(axes[index]);
    const int64_t before = pads[index];
    const int64_t after = pads[axes.size() + index];
    value = mode == "constant" ? g.Padded(value, axis, before, after, fill)
                               : PadFromInside(g, mode, value, axis, before, after);
  }
  return value;
}

}  // namespace

std::vector<OnnxOperator> SliceOperators() {
  return {{"Concat", 1, kAnyNumber, ImportConcat},
          {"Pad", 1, 4, ImportPad},
          {"Slice", 1, 5, ImportSlice},
          {"Split", 1, 2, ImportSplit}};
}

}  // namespace hone
