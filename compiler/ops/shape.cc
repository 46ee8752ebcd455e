// Operators that rearrange or repeat a tensor's elements.
#include <algorithm>

#include "compiler/ops/operators.h"

namespace hone {
namespace {

constexpr const char* kInferenceOnly = "Inference mode";

Results ImportDropout(NodeImporter& node, GraphBuilder& g) {
  node.Float("ratio", 0);
  node.Int("seed", 0);
  const bool training = (node.opset() < 7 && node.Int("is_test", 0) == 0) ||
                        (node.has_input(2) && node.FixedScalar("training_mode", 2) != 0);
  if (training && (!node.has_input(1) || node.FixedScalar("ratio", 1) != 0)) {
    Refuse("training mode is not supported; export the model for inference");
  }
  const ValueId x = node.input(0);
  if (!node.has_output(1)) return x;
  return {x, g.Fill(g.shape(x), 1, node.opset() < 10 ? g.dtype(x) : DType::kBool)};
}

Results ImportReshape(NodeImporter& node, GraphBuilder& g) {
  const Shape input = g.shape(node.input(0));
  const Shape given = node.Ints("shape", 1, 5);
  const bool zero_copies = node.Int("allowzero", 0) == 0;
  Shape shape = given;
  for (size_t axis = 0; zero_copies && axis < std::min(shape.size(), input.size()); ++axis) {
    if (shape[axis] == 0) shape[axis] = input[axis];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    Require(CheckShape(shape));
    const int64_t known = ElementCount(shape);
    if (known == 0 || ElementCount(input) % known != 0) {
      Refuse("cannot reshape {} to {}", ToString(input), ToString(given));
    }
    *open = ElementCount(input) / known;
  }
  return g.Reshaped(node.input(0), shape);
}

Results ImportFlatten(NodeImporter& node, GraphBuilder& g) {
  const Shape input = g.shape(node.input(0));
  int64_t axis = node.Int("axis", 1);
  if (axis != std::ssize(input)) axis = NormalizeAxis(axis, input.size());
  return g.Reshaped(node.input(0), {ElementCount(Shape(input.begin(), input.begin() + axis)),
                                    ElementCount(Shape(input.begin() + axis, input.end()))});
}

Results ImportSqueeze(NodeImporter& node, GraphBuilder& g) {
  const Shape input = g.shape(node.input(0));
  const Shape axes = NormalizeAxes(node.Ints("axes", 1, 13), input.size());
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(input); ++axis) {
    if (axes.empty() ? input[axis] != 1 : std::ranges::count(axes, axis) == 0)
      shape.push_back(input[axis]);
  }
  return g.Reshaped(node.input(0), shape);
}

Results ImportUnsqueeze(NodeImporter& node, GraphBuilder& g) {
  Shape shape = g.shape(node.input(0));
  const Shape given = node.Ints("axes", 1, 13);
  Require(CheckShape(Shape(shape.size() + given.size(), 1)));
  Shape axes = NormalizeAxes(given, shape.size() + given.size());
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return g.Reshaped(node.input(0), shape);
}

Results ImportTranspose(NodeImporter& node, GraphBuilder& g) {
  Shape reversed = Iota(g.rank(node.input(0)));
  std::ranges::reverse(reversed);
  return g.Transposed(node.input(0), node.Take<Shape>("perm").value_or(reversed));
}

Results ImportExpand(NodeImporter& node, GraphBuilder& g) {
  return g.Map(node.In(0), node.Ints("shape", 1));
}

Results ImportTile(NodeImporter& node, GraphBuilder& g) {
  ValueId value = node.input(0);
  const Shape repeats = node.Ints("repeats", 1);
  Require(CheckShape(repeats));
  if (std::ssize(repeats) != g.rank(value)) {
    Refuse("repeats {} do not fit an input of {}", ToString(repeats), ToString(g.shape(value)));
  }
  for (size_t axis = repeats.size(); axis-- > 0;) {
    if (repeats[axis] == 1) continue;
    Shape tiled = g.shape(value);
    Shape split = tiled;
    tiled[axis] *= repeats[axis];
    if (split[axis] != 1) split.insert(split.begin() + static_cast<int64_t>(axis), 1);
    value = g.Reshaped(value, split);
    split[axis] = repeats[axis];
    value = g.Reshaped(g.Map(g.In(value), split), tiled);
  }
  return value;
}

// The input's shape and the block's side.
std::pair<Shape, int64_t> ImageAndBlock(NodeImporter& node, GraphBuilder& g) {
  const Shape image = g.shape(node.input(0));
  const auto block = node.Need<int64_t>("blocksize");
  if (image.size() != kImageRank || block < 1 || block > INT16_MAX) {
    Refuse("blocks of {} do not fit an input of {}", block, ToString(image));
  }
  return {image, block};
}

Results ImportDepthToSpace(NodeImporter& node, GraphBuilder& g) {
  const auto [s, block] = ImageAndBlock(node, g);
  const int64_t channels = s[1] / (block * block);
  const bool depth_last = node.Choice("mode", {"DCR", "CRD"}) == "DCR";
  const ValueId split =
      g.Reshaped(node.input(0), depth_last ? Shape{s[0], block, block, channels, s[2], s[3]}
                                           : Shape{s[0], channels, block, block, s[2], s[3]});
  return g.Reshaped(
      g.Transposed(split, depth_last ? Shape{0, 3, 4, 1, 5, 2} : Shape{0, 1, 4, 2, 5, 3}),
      {s[0], channels, s[2] * block, s[3] * block});
}

Results ImportSpaceToDepth(NodeImporter& node, GraphBuilder& g) {
  const auto [s, block] = ImageAndBlock(node, g);
  const bool depth_last = node.Choice("mode", {"DCR", "CRD"}) == "DCR";
  const ValueId split =
      g.Reshaped(node.input(0), {s[0], s[1], s[2] / block, block, s[3] / block, block});
  return g.Reshaped(
      g.Transposed(split, depth_last ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4}),
      {s[0], s[1] * block * block, s[2] / block, s[3] / block});
}

}  // namespace

std::vector<OnnxOperator> ShapeOperators() {
  return {{"DepthToSpace", 1, 1, ImportDepthToSpace},
          {"Dropout", 1, 3, ImportDropout, kInferenceOnly},
          {"Expand", 2, 2, ImportExpand},
          {"Flatten", 1, 1, ImportFlatten},
          {"Identity", 1, 1, [](NodeImporter& node, GraphBuilder&) { return node.input(0); }},
          {"Reshape", 1, 2, ImportReshape},
          {"SpaceToDepth", 1, 1, ImportSpaceToDepth},
          {"Squeeze", 1, 2, ImportSqueeze},
          {"Tile", 2, 2, ImportTile},
          {"Transpose", 1, 1, ImportTranspose},
          {"Unsqueeze", 1, 2, ImportUnsqueeze}};
}

}  // namespace hone
