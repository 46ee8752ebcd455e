// Sequences are lists of values that exist only while importing.
#include <algorithm>

#include "compiler/ops/operators.h"

namespace hone {
namespace {

using Items = std::vector<ValueId>;

constexpr int64_t kMostItems = 4096;

ValueId SequenceOf(GraphBuilder& g, Items items) {
  if (std::ssize(items) > kMostItems) Refuse("a sequence is limited to {} tensors", kMostItems);
  for (const ValueId item : items) {
    if (g.items(item) != nullptr || g.dtype(item) != g.dtype(items[0]))
      Refuse("a sequence must hold tensors of one type");
  }
  return g.Sequence(std::move(items));
}

Items FirstInput(const NodeImporter& node, const GraphBuilder& g) {
  const Items* items = g.items(node.input(0));
  if (items == nullptr) Refuse("its first input is not a sequence");
  return *items;
}

// Input `index`, or else `last`, as a place in `items` that is no later than `last`.
Items::iterator Place(NodeImporter& node, size_t index, Items& items, int64_t last) {
  const int64_t given =
      node.has_input(index) ? Truncate(node.FixedScalar("position", index)) : last;
  const int64_t place = given < 0 ? given + std::ssize(items) : given;
  if (place < 0 || place > last)
    Refuse("position {} is outside a sequence of {}", given, items.size());
  return items.begin() + place;
}

Results ImportEmpty(NodeImporter& node, GraphBuilder& g) {
  node.Int("dtype", 1);
  return g.Sequence({});
}

Results ImportAt(NodeImporter& node, GraphBuilder& g) {
  Items items = FirstInput(node, g);
  return *Place(node, 1, items, std::ssize(items) - 1);
}

Results ImportInsert(NodeImporter& node, GraphBuilder& g) {
  Items items = FirstInput(node, g);
  items.insert(Place(node, 2, items, std::ssize(items)), node.input(1));
  return SequenceOf(g, items);
}

Results ImportErase(NodeImporter& node, GraphBuilder& g) {
  Items items = FirstInput(node, g);
  items.erase(Place(node, 1, items, std::ssize(items) - 1));
  return g.Sequence(items);
}

Results ImportLength(NodeImporter& node, GraphBuilder& g) {
  return g.Whole(std::ssize(FirstInput(node, g)));
}

Results ImportSplit(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const int axis = node.Axis(0, g.rank(x));
  const int64_t extent = g.shape(x)[axis];
  const bool keeps_axis = node.Int("keepdims", 1) != 0 || node.has_input(1);
  Shape sizes = node.has_input(1) ? node.Ints("split", 1) : Shape{1};
  if (!node.has_input(1) || g.rank(node.input(1)) == 0) {
    const int64_t each = sizes[0];
    if (each < 1 || extent / each > kMostItems)
      Refuse("cannot cut an axis of {} into at most {} parts of {}", extent, kMostItems, each);
    sizes.assign(extent / each, each);
    if (extent % each != 0) sizes.push_back(extent % each);
  }
  Items items;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    const ValueId part = g.Sliced(x, axis, start, size);
    Shape shape = g.shape(part);
    if (!keeps_axis) shape.erase(shape.begin() + axis);
    items.push_back(g.Reshaped(part, shape));
    start += size;
  }
  if (start != extent) Refuse("cannot split an axis of {} into {}", extent, ToString(sizes));
  return SequenceOf(g, items);
}

Results ImportConcat(NodeImporter& node, GraphBuilder& g) {
  Items items = FirstInput(node, g);
  if (items.empty()) Refuse("the sequence is empty");
  const bool stacks = node.Int("new_axis", 0) != 0;
  const int rank = g.rank(items[0]);
  const int axis = NormalizeAxis(node.Need<int64_t>("axis"), stacks ? rank + 1 : rank);
  for (ValueId& item : items) {
    Shape shape = g.shape(item);
    if (g.rank(item) != rank) Refuse("the sequence's tensors differ in rank");
    if (stacks) shape.insert(shape.begin() + axis, 1);
    item = g.Reshaped(item, shape);
  }
  return g.Joined(items, axis);
}

}  // namespace

std::vector<OnnxOperator> SequenceOperators() {
  constexpr const char* kLimits =
      "Up to 4096 tensors, at positions known when compiling; not as a model's input or output";
  const auto construct = [](NodeImporter& node, GraphBuilder& g) {
    return SequenceOf(g, node.inputs());
  };
  return {{"ConcatFromSequence", 1, 1, ImportConcat, kLimits},
          {"SequenceAt", 2, 2, ImportAt, kLimits},
          {"SequenceConstruct", 1, kAnyNumber, construct, kLimits},
          {"SequenceEmpty", 0, 0, ImportEmpty, kLimits},
          {"SequenceErase", 1, 2, ImportErase, kLimits},
          {"SequenceInsert", 2, 3, ImportInsert, kLimits},
          {"SequenceLength", 1, 1, ImportLength, kLimits},
          {"SplitToSequence", 1, 2, ImportSplit, kLimits}};
}

}  // namespace hone
