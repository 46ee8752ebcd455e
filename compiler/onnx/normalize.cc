#include "compiler/onnx/normalize.h"

#include <onnx/onnx-ml.pb.h>

namespace hone {

Status NormalizeModel(onnx::ModelProto& model) {
  HONE_RETURN_IF_ERROR(InlineFunctions(model));
  HONE_RETURN_IF_ERROR(SortNodes(*model.mutable_graph()));
  return DensifyTensors(*model.mutable_graph());
}

}  // namespace hone
