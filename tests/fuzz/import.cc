// Any bytes, as an ONNX file, are refused as bad input or lower to a valid program.
#include "compiler/onnx/import.h"

#include "compiler/passes/passes.h"
#include "compiler/program/program.h"
#include "tests/fuzz/memory_file.h"

namespace hone {
namespace {

void ImportAndLower(const Path& path) {
  StatusOr<Model> model = ImportOnnx(path);
  if (!model.ok()) return HONE_CHECK(absl::IsInvalidArgument(model.status()));
  Optimize(model->graph);
  const Status status = CheckProgram(Lower(model->graph));
  if (!status.ok()) fmt::print(stderr, "{}\n", Message(status));
  HONE_CHECK(status.ok());
}

}  // namespace
}  // namespace hone

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hone::ImportAndLower(hone::PathOf(hone::MemoryFileOf(data, size)));
  return 0;
}
