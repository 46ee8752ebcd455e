#include "compiler/onnx/normalize.h"
#include "compiler/onnx/subgraphs.h"
#include "compiler/onnx/tensor_proto.h"

namespace hone {
namespace {

// Where each of `count` values goes. `indices` has an offset for each, or a row of coordinates.
StatusOr<Shape> Offsets(const Tensor& indices, int64_t count, const Shape& shape) {
  const Shape extents = indices.shape().size() == 1 ? Shape{ElementCount(shape)} : shape;
  if (IsFloat(indices.type().dtype) ||
      (indices.shape() != Shape{count} && indices.shape() != Shape{count, std::ssize(shape)})) {
    return BadInput("its indices are {}, which does not fit {} values of shape {}",
                    ToString(indices.type()), count, ToString(shape));
  }
  Shape offsets(count);
  int64_t next = 0;
  for (int64_t& offset : offsets) {
    for (const int64_t extent : extents) {
      const int64_t index = indices.Whole(next++);
      if (index < 0 || index >= extent) {
        return BadInput("its index {} is outside shape {}", index, ToString(shape));
      }
      offset = offset * extent + index;
    }
  }
  return offsets;
}

Status Densify(onnx::SparseTensorProto& sparse, int64_t& bytes_left, onnx::TensorProto& dense) {
  if (sparse.values().data_location() == onnx::TensorProto::EXTERNAL ||
      sparse.indices().data_location() == onnx::TensorProto::EXTERNAL) {
    return BadInput("sparse tensors with external data are not supported; save it as a dense one");
  }
  HONE_ASSIGN_OR_RETURN(const Tensor values, TakeTensor(*sparse.mutable_values(), {}));
  const TensorType type = {values.type().dtype, Shape(sparse.dims().begin(), sparse.dims().end())};
  HONE_RETURN_IF_ERROR(CheckShape(type.shape));
  bytes_left -= type.bytes();
  if (bytes_left < 0) {
    return BadInput("once dense, the sparse tensors are over the limit of {} MiB",
                    kMaxExpandedBytes >> 20);
  }
  Shape offsets;
  if (const int64_t count = ElementCount(values.shape()); count > 0) {
    HONE_ASSIGN_OR_RETURN(const Tensor indices, TakeTensor(*sparse.mutable_indices(), {}));
    HONE_ASSIGN_OR_RETURN(offsets, Offsets(indices, count, type.shape));
  }
  dense.set_data_type(static_cast<int>(type.dtype));
  *dense.mutable_dims() = sparse.dims();
  std::string& bytes = dense.mutable_raw_data()->assign(type.bytes(), '\0');
  const int64_t size = SizeOf(type.dtype);
  for (int64_t index = 0; index < std::ssize(offsets); ++index) {
    values.bytes().copy(&bytes[offsets[index] * size], size, index * size);
  }
  return OkStatus();
}

Status DensifyConstant(onnx::NodeProto& node, int64_t& bytes_left) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.name() != "sparse_value") continue;
    HONE_RETURN_IF_ERROR(
        Annotate(Densify(*attribute.mutable_sparse_tensor(), bytes_left, *attribute.mutable_t()),
                 "the sparse value of " + Describe(node)));
    attribute.clear_sparse_tensor();
    attribute.set_name("value");
    attribute.set_type(onnx::AttributeProto::TENSOR);
  }
  return OkStatus();
}

}  // namespace

Status DensifyTensors(onnx::GraphProto& root) {
  int64_t bytes_left = kMaxExpandedBytes;
  for (onnx::GraphProto* graph : AllGraphs(root)) {
    for (onnx::SparseTensorProto& sparse : *graph->mutable_sparse_initializer()) {
      onnx::TensorProto& dense = *graph->add_initializer();
      dense.set_name(sparse.values().name());
      HONE_RETURN_IF_ERROR(Annotate(Densify(sparse, bytes_left, dense),
                                    fmt::format("sparse tensor '{}'", dense.name())));
    }
    graph->clear_sparse_initializer();
    for (onnx::NodeProto& node : *graph->mutable_node()) {
      if (node.op_type() == "Constant") HONE_RETURN_IF_ERROR(DensifyConstant(node, bytes_left));
    }
  }
  return OkStatus();
}

}  // namespace hone
