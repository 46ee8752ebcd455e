// Most changes to a file's bytes only stop it from parsing. These keep it a model, and make its
// shapes, attributes and wiring strange.
#include <onnx/onnx-ml.pb.h>

#include <algorithm>

#include "tests/support/dice.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace hone {
namespace {

int64_t Number(Dice& dice) {
  if (!dice.OneIn(5)) return dice.Between(-2, 6);
  return dice.Pick(
      {255, 65536, 1 << 24, INT32_MAX, INT32_MIN, int64_t{1} << 32, INT64_MAX, INT64_MIN});
}

template <typename List>
auto& Any(Dice& dice, List& list) {
  if (list.empty()) list.Add();
  return list[static_cast<int>(dice.Between(0, list.size() - 1))];
}

// Operators take their shapes and axes only from constants.
void Freeze(Dice& dice, const onnx::ValueInfoProto& input, onnx::TensorProto& tensor) {
  constexpr int64_t kMostElements = 32;
  tensor.set_name(input.name());
  tensor.set_data_type(input.type().tensor_type().elem_type());
  int64_t count = 1;
  for (const auto& axis : input.type().tensor_type().shape().dim()) {
    tensor.add_dims(
        std::clamp<int64_t>(axis.dim_value(), 0, kMostElements / std::max<int64_t>(count, 1)));
    count *= *tensor.dims().rbegin();
  }
  for (; count > 0; --count) {
    tensor.add_int64_data(Number(dice));
    tensor.add_int32_data(static_cast<int32_t>(Number(dice)));
    tensor.add_float_data(static_cast<float>(Number(dice)) / 2);
  }
}

void Mutate(Dice& dice, onnx::GraphProto& graph) {
  onnx::NodeProto& node = Any(dice, *graph.mutable_node());
  onnx::ValueInfoProto& input = Any(dice, *graph.mutable_input());
  onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
  auto& axes = *type.mutable_shape()->mutable_dim();
  switch (dice.Between(0, 7)) {
    case 0:
      return Any(dice, axes).set_dim_value(Number(dice));
    case 1:
      return axes.empty() || dice.OneIn(2) ? axes.Add()->set_dim_value(Number(dice))
                                           : axes.RemoveLast();
    case 2:
      return type.set_elem_type(static_cast<int>(dice.Between(1, 11)));
    case 3:
      return Freeze(dice, input, *graph.add_initializer());
    case 4:
      Any(dice, *node.mutable_input()) =
          dice.OneIn(2) ? input.name()
                        : Any(dice, *Any(dice, *graph.mutable_node()).mutable_output());
      return Any(dice, *graph.mutable_output()).clear_type();
    default:
      if (node.attribute().empty()) return;
      onnx::AttributeProto& attribute = Any(dice, *node.mutable_attribute());
      if (attribute.has_g()) return Mutate(dice, *attribute.mutable_g());
      attribute.set_i(Number(dice));
      attribute.set_f(static_cast<float>(Number(dice)) / 2);
      if (!attribute.ints().empty()) Any(dice, *attribute.mutable_ints()) = Number(dice);
  }
}

}  // namespace
}  // namespace hone

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  hone::Dice dice(seed);
  onnx::ModelProto model;
  if (dice.OneIn(4) || !model.ParseFromArray(data, static_cast<int>(size)))
    return LLVMFuzzerMutate(data, size, max_size);
  if (dice.OneIn(10))
    hone::Any(dice, *model.mutable_opset_import()).set_version(dice.Between(6, 29));
  for (int64_t left = dice.Between(1, 3); left > 0; --left)
    hone::Mutate(dice, *model.mutable_graph());
  return model.SerializeToArray(data, static_cast<int>(max_size))
             ? model.ByteSizeLong()
             : LLVMFuzzerMutate(data, size, max_size);
}
