// Quantised operators. Most are defined as a float operator between dequantisation and
// quantisation, and are imported so. Passes then make their convs integer ones.
#include <algorithm>

#include "base/numbers.h"
#include "compiler/graph/quantization.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/operators.h"

namespace hone {
namespace {

constexpr ValueId kAbsent = NodeImporter::kAbsent;
constexpr const char* kLimits = "8-bit codes";

ValueId InputOrAbsent(const NodeImporter& node, size_t index) {
  return node.has_input(index) ? node.input(index) : kAbsent;
}

// Where a scale or a zero point varies: along `axis`, in blocks if `block` is not 0.
struct Granularity {
  int64_t axis = 1;
  int64_t block = 0;
};

// Makes a scale or a zero point broadcast over `data`.
Formula Fitted(GraphBuilder& g, ValueId parameter, ValueId data, const Granularity& grain) {
  const Shape shape = g.shape(data);
  if (g.size(parameter) == 1) return g.In(g.Reshaped(parameter, {}));
  const int axis = NormalizeAxis(grain.axis, shape.size());
  Shape wanted = shape;
  if (grain.block > 0) {
    wanted[axis] = CeilDiv(shape[axis], grain.block);
    if (g.shape(parameter) == wanted) {
      const Formula positions = g.In(g.Positions(shape[axis], axis, g.rank(data)));
      return g.In(g.Map(At(g.In(parameter), g.rank(data) - 1 - axis,
                           g.In(g.Map(positions / static_cast<double>(grain.block))))));
    }
  } else if (g.shape(parameter) == Shape{shape[axis]}) {
    wanted.assign(shape.size(), 1);
    wanted[axis] = shape[axis];
    return g.In(g.Reshaped(parameter, wanted));
  } else if (g.rank(parameter) > 1 &&
             Broadcast(g.shape(parameter), shape).value_or(Shape{}) == shape) {
    return g.In(parameter);
  }
  Refuse("a scale or zero point of shape {} does not fit axis {} of {}",
         ToString(g.shape(parameter)), axis, ToString(shape));
}

Formula Scale(GraphBuilder& g, ValueId scale, ValueId data, const Granularity& grain) {
  if (g.dtype(scale) != DType::kFloat32)
    Refuse("a scale must be a float, not {}", Name(g.dtype(scale)));
  return Fitted(g, scale, data, grain);
}

Formula ZeroOf(GraphBuilder& g, ValueId zero, ValueId codes, const Granularity& grain) {
  if (zero == kAbsent) zero = g.Fill({}, 0, g.dtype(codes));
  if (g.dtype(zero) != g.dtype(codes)) {
    Refuse("the zero point is {}, but the codes are {}", Name(g.dtype(zero)), Name(g.dtype(codes)));
  }
  return Fitted(g, zero, codes, grain);
}

void CheckCode(DType dtype) {
  if (!IsCode(dtype)) Refuse("codes must be uint8 or int8, not {}", Name(dtype));
}

// Input `first` holds the codes, and the next two their scale and zero point.
ValueId Dequantize(const NodeImporter& node, GraphBuilder& g, size_t first,
                   const Granularity& grain = {}) {
  const ValueId codes = node.input(first);
  if (g.dtype(codes) != DType::kInt32) CheckCode(g.dtype(codes));
  const Formula scale = Scale(g, node.input(first + 1), codes, grain);
  return g.Map(
      Dequantized(g.In(codes), scale, ZeroOf(g, InputOrAbsent(node, first + 2), codes, grain)));
}

// Input `first` holds the scale, and the next the zero point. Without one, the codes are `dtype`.
ValueId Quantize(const NodeImporter& node, GraphBuilder& g, ValueId x, size_t first, DType dtype,
                 const Granularity& grain = {}) {
  const ValueId zero = node.has_input(first + 1) ? node.input(first + 1) : g.Fill({}, 0, dtype);
  CheckCode(g.dtype(zero));
  x = g.Map(Cast(g.In(x), DType::kFloat32));
  const Formula scale = Scale(g, node.input(first), x, grain);
  return g.Map(Quantized(g.In(x), scale, Fitted(g, zero, x, grain)));
}

ValueId Center(const NodeImporter& node, GraphBuilder& g, size_t index, size_t zero, int64_t axis) {
  const ValueId codes = node.input(index);
  CheckCode(g.dtype(codes));
  if (index == 0 && node.has_input(zero) && g.size(node.input(zero)) != 1)
    Refuse("the first operand must have a single zero point");
  return g.Center(g.In(codes), ZeroOf(g, InputOrAbsent(node, zero), codes, {axis}));
}

// The operator `name`, with the node's attributes.
ValueId Plain(const char* name, NodeImporter& node, std::vector<ValueId> inputs,
              std::optional<int> opset = std::nullopt) {
  return node.Delegate(*FindOperator(name), std::move(inputs), opset).at(0);
}

Granularity ImportGranularity(NodeImporter& node) {
  const Granularity grain = {node.Int("axis", 1), node.Int("block_size", 0)};
  if (grain.block < 0) Refuse("block_size must not be negative");
  return grain;
}

Results ImportQuantizeLinear(NodeImporter& node, GraphBuilder& g) {
  node.Int("saturate", 1);  // It is only for 8-bit floats.
  if (const int64_t precision = node.Int("precision", 0);
      precision != 0 && precision != static_cast<int>(DType::kFloat32))
    Refuse("only a precision of float32 is supported");
  const int64_t code = node.Int("output_dtype", 0);
  const ValueId codes =
      Quantize(node, g, node.input(0), 1, code == 0 ? DType::kUint8 : ComputedType(code),
               ImportGranularity(node));
  if (code != 0 && g.dtype(codes) != ComputedType(code))
    Refuse("output_dtype is not the zero point's type");
  return codes;
}

Results ImportDequantizeLinear(NodeImporter& node, GraphBuilder& g) {
  if (const int64_t code = node.Int("output_dtype", 0);
      code != 0 && ComputedType(code) != DType::kFloat32)
    Refuse("output_dtype must be float32 or float16");
  return Dequantize(node, g, 0, ImportGranularity(node));
}

Results QuantizeDynamically(GraphBuilder& g, ValueId x) {
  if (g.dtype(x) != DType::kFloat32)
    Refuse("an input of type {} is not supported", Name(g.dtype(x)));
  const auto extreme = [&](Reduce::Kind kind) {
    return g.In(g.Reshaped(g.Reduced(kind, g.In(x), Iota(g.rank(x))), {}));
  };
  const Formula low = Min(Formula::Literal(0), extreme(Reduce::Kind::kMin));
  const Formula range = g.In(g.Map(Relu(extreme(Reduce::Kind::kMax)) - low));
  const ValueId scale = g.Map(Select(Equal(range, range.Like(0)), range.Like(1), range / 255));
  const ValueId zero = g.Map(Saturate(-low / g.In(scale), DType::kUint8));
  return {g.Map(Quantized(g.In(x), g.In(scale), g.In(zero))), scale, zero};
}

// An int32 bias counts in the product of two scales.
ValueId ScaledBias(const NodeImporter& node, GraphBuilder& g, size_t bias, size_t first,
                   size_t second) {
  return g.Map(Cast(node.In(bias), DType::kFloat32) * (node.In(first) * node.In(second)));
}

DType CodeType(const NodeImporter& node, const GraphBuilder& g) { return g.dtype(node.input(0)); }

ValueId ChannelsFirst(GraphBuilder& g, ValueId value, bool back) {
  Shape order = Iota(g.rank(value));
  if (order.size() > 2) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return g.Transposed(value, back ? Inverse(order) : order);
}

// Operands of three inputs each, and then the output's scale and zero point.
OnnxOperator Wrapped(const char* name, const char* inner, size_t operands,
                     bool has_layout = false) {
  return {name, 2, 3 * operands + 2,
          [=](NodeImporter& node, GraphBuilder& g) -> Results {
            const bool last = has_layout && node.Int("channels_last", 0) != 0;
            std::vector<ValueId> inputs;
            for (size_t index = 0; index < operands; ++index) {
              const ValueId x = Dequantize(node, g, 3 * index);
              inputs.push_back(last ? ChannelsFirst(g, x, false) : x);
            }
            // Only QLinearSoftmax has an opset, and QLinearReduceMean has its axes as opset 13
            // does.
            const auto opset = static_cast<int>(std::clamp<int64_t>(node.Int("opset", 13), 1, 13));
            const ValueId y = Plain(inner, node, inputs, opset);
            return Quantize(node, g, last ? ChannelsFirst(g, y, true) : y, 3 * operands,
                            CodeType(node, g));
          },
          kLimits};
}

Results ImportQLinearConv(NodeImporter& node, GraphBuilder& g) {
  std::vector inputs = {Dequantize(node, g, 0), Dequantize(node, g, 3, {0})};
  if (node.has_input(8)) inputs.push_back(ScaledBias(node, g, 8, 1, 4));
  return Quantize(node, g, Plain("Conv", node, inputs), 6, CodeType(node, g));
}

Results ImportQLinearMatMul(NodeImporter& node, GraphBuilder& g) {
  const ValueId a = Dequantize(node, g, 0, {-2});
  return Quantize(node, g, MatMul(g, a, Dequantize(node, g, 3, {-1})), 6, CodeType(node, g), {-2});
}

Results ImportQGemm(NodeImporter& node, GraphBuilder& g) {
  const float alpha = node.Float("alpha", 1);
  const Granularity columns = {node.Peek("transB", 0) != 0 ? 0 : 1};
  std::vector inputs = {Dequantize(node, g, 0), Dequantize(node, g, 3, columns)};
  if (node.has_input(6)) inputs.push_back(ScaledBias(node, g, 6, 1, 4));
  ValueId y = Plain("Gemm", node, inputs, 13);
  if (alpha != 1) y = g.Map(g.In(y) * alpha);
  return node.has_input(7) ? Quantize(node, g, y, 7, CodeType(node, g)) : y;
}

Results ImportConvInteger(NodeImporter& node, GraphBuilder& g) {
  if (g.rank(node.input(0)) > kImageRank) Refuse("three spatial axes are not supported");
  return Plain("Conv", node, {Center(node, g, 0, 2, 1), Center(node, g, 1, 3, 0)});
}

ValueId MatMulInteger(const NodeImporter& node, GraphBuilder& g, size_t first_zero) {
  const ValueId a = Center(node, g, 0, first_zero, -2);
  return MatMul(g, a, Center(node, g, 1, first_zero + 1, -1));
}

// The product times `scale`, plus input `bias`.
ValueId ScaledProduct(const NodeImporter& node, GraphBuilder& g, ValueId product,
                      const Formula& scale, size_t bias) {
  const Formula y = Cast(g.In(product), DType::kFloat32) * g.In(g.Map(scale));
  return g.Map(node.has_input(bias) ? y + node.In(bias) : y);
}

Results ImportDynamicQuantizeMatMul(NodeImporter& node, GraphBuilder& g) {
  const Results a = QuantizeDynamically(g, node.input(0));
  const ValueId centered = g.Center(g.In(a[0]), g.In(a[2]));
  return ScaledProduct(node, g, MatMul(g, centered, Center(node, g, 1, 3, -1)),
                       g.In(a[1]) * node.In(2), 4);
}

Results ImportQLinearConcat(NodeImporter& node, GraphBuilder& g) {
  std::vector<ValueId> parts;
  for (size_t first = 2; first < node.inputs().size(); first += 3)
    parts.push_back(Dequantize(node, g, first));
  return Quantize(node, g, Plain("Concat", node, parts), 0, g.dtype(node.input(2)));
}

Results ImportQLinearWhere(NodeImporter& node, GraphBuilder& g) {
  const std::vector inputs = {node.input(0), Dequantize(node, g, 1), Dequantize(node, g, 4)};
  return Quantize(node, g, Plain("Where", node, inputs), 7, g.dtype(node.input(1)));
}

}  // namespace

std::vector<OnnxOperator> QuantizedOperators() {
  using N = NodeImporter&;
  using G = GraphBuilder&;
  constexpr const char* kOneZero = "one zero point for the first operand; up to two spatial axes";
  return {{"ConvInteger", 2, 4, ImportConvInteger, kOneZero},
          {"DequantizeLinear", 2, 3, ImportDequantizeLinear, kLimits},
          {"DynamicQuantizeLinear", 1, 1,
           [](N node, G g) { return QuantizeDynamically(g, node.input(0)); }},
          {"MatMulInteger", 2, 4, [](N node, G g) { return MatMulInteger(node, g, 2); }, kOneZero},
          {"QLinearConv", 8, 9, ImportQLinearConv, kLimits},
          {"QLinearMatMul", 8, 8, ImportQLinearMatMul, kLimits},
          {"QuantizeLinear", 2, 3, ImportQuantizeLinear, kLimits},
          {"com.microsoft.DequantizeLinear", 2, 3, ImportDequantizeLinear, kLimits},
          {"com.microsoft.DynamicQuantizeMatMul", 3, 5, ImportDynamicQuantizeMatMul, kLimits},
          {"com.microsoft.MatMulIntegerToFloat", 4, 7,
           [](N node, G g) {
             return ScaledProduct(node, g, MatMulInteger(node, g, 4), node.In(2) * node.In(3), 6);
           },
           kOneZero},
          {"com.microsoft.QGemm", 5, 9, ImportQGemm, kLimits},
          {"com.microsoft.QLinearConcat", 5, kAnyNumber, ImportQLinearConcat, kLimits},
          {"com.microsoft.QLinearWhere", 9, 9, ImportQLinearWhere, kLimits},
          {"com.microsoft.QuantizeLinear", 2, 3, ImportQuantizeLinear, kLimits},
          Wrapped("com.microsoft.QLinearAdd", "Add", 2),
          Wrapped("com.microsoft.QLinearAveragePool", "AveragePool", 1, true),
          Wrapped("com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool", 1, true),
          Wrapped("com.microsoft.QLinearLeakyRelu", "LeakyRelu", 1),
          Wrapped("com.microsoft.QLinearMul", "Mul", 2),
          Wrapped("com.microsoft.QLinearReduceMean", "ReduceMean", 1),
          Wrapped("com.microsoft.QLinearSigmoid", "Sigmoid", 1),
          Wrapped("com.microsoft.QLinearSoftmax", "Softmax", 1)};
}

}  // namespace hone
