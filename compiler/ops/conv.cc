// Conv, and Gemm and MatMul as convs with no spatial axes.
#include "compiler/ops/node_importer.h"
#include "compiler/ops/window.h"

namespace hone {
namespace {

StatusOr<ValueId> EmitConv(NodeImporter& node, const Conv& conv, std::vector<ValueId> inputs,
                           const Formula& epilogue) {
  HONE_RETURN_IF_ERROR(CheckAnchor(conv));
  const Shape output = FromImage(OutputImage(conv), node.shape(inputs[0]).size());
  return node.Emit(Compute{{Stage{conv, Formula::Input(0), 1, epilogue}}}, std::move(inputs),
                   output);
}

StatusOr<ValueId> ImportConv(NodeImporter& node) {
  const Shape input = node.shape(node.input(0));
  const Shape weights = node.shape(node.input(1));
  HONE_RETURN_IF_ERROR(CheckSpatial(input));
  if (weights.size() != input.size()) {
    return BadInput("weights {} do not fit an input of {}", ToString(weights), ToString(input));
  }
  const Shape kernel(weights.begin() + 2, weights.end());
  if (node.Take<Shape>("kernel_shape").value_or(kernel) != kernel) {
    return BadInput("kernel_shape disagrees with weights of shape {}", ToString(weights));
  }
  HONE_ASSIGN_OR_RETURN(const auto windows, ImportWindows(node, input, kernel, false));
  const Conv conv = {input[0], input[1], weights[0], node.Int("group", 1), windows[0], windows[1]};
  HONE_RETURN_IF_ERROR(CheckAnchor(conv));
  if (weights[1] != conv.group_channels()) {
    return BadInput("the input {} has {} channels, but the weights {} take {}", ToString(input),
                    conv.channels, ToString(weights), weights[1] * conv.groups);
  }
  if (!node.has_input(2)) {
    return EmitConv(node, conv, {node.input(0), node.input(1)}, Formula::Result());
  }
  HONE_ASSIGN_OR_RETURN(const ValueId bias,
                        node.PerChannel(node.input(2), FromImage(OutputImage(conv), input.size())));
  return EmitConv(node, conv, {node.input(0), node.input(1), bias},
                  Formula::Result() + Formula::Input(2));
}

StatusOr<ValueId> Matrix(NodeImporter& node, ValueId value, bool transpose) {
  const Shape shape = node.shape(value);
  if (shape.size() != 2) {
    return BadInput("an operand of shape {} is not supported; it must have two axes",
                    ToString(shape));
  }
  if (!transpose) return value;
  return node.Emit(Transpose{{1, 0}}, {value}, {shape[1], shape[0]});
}

// `rows` is [M,K] and `filters` is [N,K].
StatusOr<ValueId> EmitDense(NodeImporter& node, ValueId rows, ValueId filters, float scale) {
  const Shape a = node.shape(rows);
  const Shape b = node.shape(filters);
  if (a[1] != b[1]) {
    return BadInput("cannot multiply {} by {}", ToString(a), ToString(Shape{b[1], b[0]}));
  }
  const Formula result = Formula::Result();
  return EmitConv(node, {.batch = a[0], .channels = a[1], .filters = b[0]}, {rows, filters},
                  scale == 1 ? result : result * Formula::Literal(scale));
}

StatusOr<ValueId> ImportGemm(NodeImporter& node) {
  HONE_ASSIGN_OR_RETURN(const ValueId a, Matrix(node, node.input(0), node.Int("transA", 0) != 0));
  HONE_ASSIGN_OR_RETURN(const ValueId b, Matrix(node, node.input(1), node.Int("transB", 0) == 0));
  HONE_ASSIGN_OR_RETURN(const ValueId product, EmitDense(node, a, b, node.Float("alpha", 1)));
  const float beta = node.Float("beta", 1);
  if (node.opset() < 7) node.Int("broadcast", 0);
  if (!node.has_input(2) || beta == 0) return product;
  const Formula addend = beta == 1 ? Formula::Input(1) : Formula::Input(1) * Formula::Literal(beta);
  HONE_ASSIGN_OR_RETURN(const ValueId sum,
                        node.Elementwise(Formula::Input(0) + addend, {product, node.input(2)}));
  if (node.shape(sum) != node.shape(product)) {
    return BadInput("C of shape {} does not broadcast to {}", ToString(node.shape(node.input(2))),
                    ToString(node.shape(product)));
  }
  return sum;
}

StatusOr<ValueId> ImportMatMul(NodeImporter& node) {
  Shape shape = node.shape(node.input(0));
  if (shape.empty()) return BadInput("the first operand has no axes");
  const int64_t rows = ElementCount(Shape(shape.begin(), shape.end() - 1));
  HONE_ASSIGN_OR_RETURN(const ValueId a, node.Reshaped(node.input(0), {rows, shape.back()}));
  HONE_ASSIGN_OR_RETURN(const ValueId b, Matrix(node, node.input(1), true));
  HONE_ASSIGN_OR_RETURN(const ValueId product, EmitDense(node, a, b, 1));
  shape.back() = node.shape(b)[0];
  return node.Reshaped(product, shape);
}

}  // namespace

std::vector<OnnxOperator> ConvOperators() {
  return {{"Conv", 2, 3, ImportConv}, {"Gemm", 2, 3, ImportGemm}, {"MatMul", 2, 2, ImportMatMul}};
}

}  // namespace hone
