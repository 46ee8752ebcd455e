// Any bytes, as an npz or npy file, are refused as bad input or give what was asked for.
#include "cli/npz.h"

#include <clocale>

#include "tests/fuzz/memory_file.h"

namespace hone {
namespace {

void Read(const Path& path, const std::vector<NamedType>& wanted) {
  const StatusOr<std::vector<Tensor>> tensors = ReadInputs(path, wanted);
  if (!tensors.ok()) return HONE_CHECK(absl::IsInvalidArgument(tensors.status()));
  HONE_CHECK(tensors->size() == wanted.size());
  for (size_t index = 0; index < wanted.size(); ++index) {
    HONE_CHECK((*tensors)[index].type() == wanted[index].type);
  }
}

void ReadForSeveralModels(const Path& path) {
  // That of the seeds in ../shared/npz.
  Read(path, {{"Input3", {DType::kFloat32, {1, 1, 28, 28}}}});
  Read(path, {{"a", {DType::kInt64, {}}}, {"b\\c", {DType::kFloat32, {2, 0}}}});
  for (const DType dtype : {DType::kFloat16, DType::kInt32, DType::kBool}) {
    Read(path, {{"a", {dtype, {1, 1, 2, 2}}}});
  }
}

}  // namespace
}  // namespace hone

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  std::setlocale(LC_CTYPE, "C.UTF-8");  // As hone does, for libarchive.
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hone::ReadForSeveralModels(hone::PathOf(hone::MemoryFileOf(data, size)));
  return 0;
}
