#include "compiler/templates/collapse.h"

#include <algorithm>

namespace hone {

Collapsed::Collapsed(Workload original, const Shape& original_domain, const Operand& guide)
    : workload(std::move(original)), domain{1} {
  std::vector<Operand*> operands = {&workload.output};
  for (Operand& input : workload.inputs) operands.push_back(&input);
  std::vector<Shape> strides(operands.size(), {0});
  for (const int64_t axis : MemoryOrder(guide)) {
    const int64_t extent = original_domain[axis];
    if (extent == 1) continue;
    const auto continues = [&](const Operand* operand, const Shape& outer) {
      return outer.back() == extent * operand->strides[axis];
    };
    if (domain.size() == 1 || !std::ranges::equal(operands, strides, continues))
      domain.push_back(1);
    domain.back() *= extent;
    for (size_t index = 0; index < operands.size(); ++index) {
      strides[index].resize(domain.size());
      strides[index].back() = operands[index]->strides[axis];
    }
  }
  if (domain.size() == 1) domain.push_back(1);
  for (size_t index = 0; index < operands.size(); ++index) {
    strides[index].resize(domain.size());
    *operands[index] = {operands[index]->dtype, domain, strides[index]};
  }
}

bool MergeIntoWidth(const std::vector<Operand*>& operands, int axis) {
  const int64_t outer = operands[0]->shape[axis];
  const int64_t inner = operands[0]->shape[kWidthAxis];
  const auto continues = [&](const Operand* operand) {
    return outer == 1 || inner == 1 ||
           operand->strides[axis] == inner * operand->strides[kWidthAxis];
  };
  if (!std::ranges::all_of(operands, continues)) return false;
  for (Operand* operand : operands) {
    const int64_t stride = std::exchange(operand->strides[axis], 0);
    if (inner == 1) operand->strides[kWidthAxis] = stride;
    operand->shape[kWidthAxis] *= std::exchange(operand->shape[axis], 1);
  }
  return true;
}

}  // namespace hone
