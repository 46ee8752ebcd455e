// A formula's operations as vector code. In registers, a bool is a mask of any width.
#pragma once

#include <functional>

#include "compiler/graph/formula.h"
#include "compiler/kernel/builder.h"

namespace hone {

// The kernel IR's type for an element in memory.
inline DType StorageType(DType dtype) { return dtype == DType::kBool ? DType::kUint8 : dtype; }

// A vector of uint8 as int32.
ir::Expr Widen(const ir::Expr& bytes);

ir::Expr FromStorage(ir::Builder& b, const ir::Expr& stored, DType dtype);
ir::Expr ToStorage(const ir::Expr& value, DType dtype);

// A literal or an operation. `emit` gives a variable that holds any part of it.
ir::Expr EmitOperation(ir::Builder& b, const Formula& formula, int lanes,
                       const std::function<ir::Expr(const Formula&)>& emit);

}  // namespace hone
