// Experimental operators that left the standard with opset 10. Files of that time still have them.
#include "compiler/ops/operators.h"

namespace hone {
namespace {

Results ImportImageScaler(NodeImporter& node, GraphBuilder& g) {
  const Formula scaled = node.In(0) * node.Float("scale", 1);
  const auto bias = node.Take<std::vector<float>>("bias");
  if (!bias) return g.Map(scaled);
  const ValueId each = g.Constant(Tensor::Of(DType::kFloat32, {std::ssize(*bias)}, *bias));
  return g.Map(scaled + g.In(PerChannel(g, each, g.shape(node.input(0)))));
}

Results ImportAffine(NodeImporter& node, GraphBuilder& g) {
  return g.Map(node.In(0) * node.Float("alpha", 1) + node.Float("beta", 0));
}

// The border is left, top, right and bottom. A scale is the result's height and width instead.
Results ImportCrop(NodeImporter& node, GraphBuilder& g) {
  const Shape image = g.shape(node.input(0));
  const auto border = node.Need<Shape>("border");
  if (image.size() != kImageRank || border.size() != 4 || !CheckShape(border).ok()) {
    Refuse("border {} does not fit an input of {}", ToString(border), ToString(image));
  }
  const Shape size = node.Take<Shape>("scale").value_or(
      Shape{image[kHeightAxis] - border[1] - border[3], image[kWidthAxis] - border[0] - border[2]});
  if (size.size() != 2 || !CheckShape(size).ok())
    Refuse("{} is not a height and a width", ToString(size));
  return g.Sliced(g.Sliced(node.input(0), kHeightAxis, border[1], size[0]), kWidthAxis, border[0],
                  size[1]);
}

}  // namespace

std::vector<OnnxOperator> LegacyOperators() {
  return {{"Affine", 1, 1, ImportAffine},
          {"Crop", 1, 1, ImportCrop},
          {"ImageScaler", 1, 1, ImportImageScaler}};
}

}  // namespace hone
