#include "compiler/templates/access.h"

#include <algorithm>

#include "compiler/graph/quantization.h"
#include "compiler/templates/operations.h"

namespace hone {
namespace {

using enum Formula::Op;

Expr Offset(const Point& point, const Shape& strides) {
  Expr offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis)
    offset = offset + point[axis] * strides[axis];
  return offset;
}

}  // namespace

Phase MakePhase(std::string name, size_t inputs, int64_t parts,
                const std::function<void(Builder&, const Expr&)>& body) {
  Builder b(std::vector(inputs + 2, ir::PointerTo(DType::kFloat32)));
  body(b, parts == 1 ? 0 : b.part());
  return {std::move(name), std::move(b).Finish(), parts};
}

Expr SharedMemory(const Builder& b, const Workload& workload) {
  return b.argument(static_cast<int>(workload.inputs.size()) + 1);
}

Expr AddressIn(const Builder& b, const Workload& workload, int argument, const Point& at) {
  const auto output = static_cast<int>(workload.inputs.size());
  const Operand& operand = argument == output ? workload.output : workload.inputs[argument];
  const Expr base = b.argument(argument == workload.overwrites ? output : argument);
  return Reinterpret(base, StorageType(operand.dtype)) + Offset(at, operand.strides);
}

Expr ZeroPoint(Builder& b, const Workload& workload) {
  const std::optional<ConvCodes> codes = CodesOf(workload.stage());
  if (!codes || codes->zero < 0) return 0;
  return b.Let(AsIndex(LoadScalar(AddressIn(b, workload, codes->zero, Point(kImageRank)))));
}

int ImageInput(const Workload& workload) { return workload.stage().prologue.Inputs().at(0); }

bool HasZeroPoint(const Workload& workload) {
  return workload.integer() && workload.stage().prologue.op == kSub;
}

Expr ToType(const Expr& vector, DType dtype) {
  if (vector.type().dtype == dtype) return vector;
  if (dtype == DType::kBfloat16)
    return ir::Invoke(Instruction::kToBfloat, {dtype, vector.type().lanes}, {vector});
  return ir::Invoke(dtype == DType::kFloat16 ? Instruction::kToHalf : Instruction::kFromHalf,
                    {dtype, vector.type().lanes}, {vector});
}

Range Share(Builder& b, const Expr& index, int64_t pieces, int64_t total) {
  if (pieces == 1) return {0, total};
  const auto start = [&](const Expr& piece) {
    return b.Let(piece * (total / pieces) + piece * (total % pieces) / pieces);
  };
  const Expr begin = start(index);
  return {begin, total % pieces == 0 ? begin + total / pieces : start(index + 1)};
}

Point Unflatten(Builder& b, const Expr& flat, const Shape& extents) {
  const int64_t total = ElementCount(extents);
  Point point;
  int64_t inner = total;
  for (const int64_t extent : extents) {
    const bool outermost = inner == total;
    inner /= extent;
    point.push_back(extent == 1 ? 0 : b.Let(outermost ? flat / inner : flat / inner % extent));
  }
  return point;
}

Expr ActiveLanes(const Expr& start, int64_t extent, int64_t step, int lanes) {
  return extent % step == 0 ? lanes : extent - start;
}

void ForEachVector(Builder& b, int64_t extent, int lanes,
                   const std::function<void(const Expr&, int64_t)>& body) {
  b.For(extent / lanes, [&](const Expr& vector) { body(vector * lanes, lanes); });
  if (const int64_t rest = extent % lanes; rest > 0) body(extent - rest, rest);
}

Expr IsInside(const Window& window, const Expr& position, int64_t last) {
  const Expr always = Expr(0) < 1;
  return And(window.pad_begin > 0 ? -1 < position : always,
             last >= window.input ? position < window.input : always);
}

double OperationCount(const Formula& formula) {
  double count = formula.op == kResult || formula.op == kLiteral ? 0 : 1;
  if (formula.op == kDiv || formula.op == kSqrt || formula.op == kTable) count = 10;
  if (formula.op >= kSigmoid && formula.op <= kAtan) count = 25;
  for (const Formula& argument : formula.arguments) count += OperationCount(argument);
  return count;
}

Expr AcrossLanes(Builder& b, Expr vector,
                 const std::function<Expr(const Expr&, const Expr&)>& combine) {
  const int lanes = vector.type().lanes;
  vector = b.Let(vector);
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    std::vector<int> partners(lanes);
    for (int lane = 0; lane < lanes; ++lane) partners[lane] = lane ^ distance;
    vector = b.Let(combine(vector, Pick(vector, vector, partners)));
  }
  return vector;
}

struct Site::Evaluation {
  const Point& step;
  Expr count;
  Expr result;
  std::vector<std::pair<const Formula*, Expr>> known = {};
};

Site::Site(Builder& b, const Workload& workload, const Formula& formula, int lanes,
           const Point& origin, int axis)
    : b_(&b), workload_(&workload), formula_(&formula), lanes_(lanes), axis_(axis) {
  for (const int input : formula.Inputs()) {
    if (!formula.IsTable(input)) Bind(input, origin);
  }
  BindLookups(formula, origin);
}

Site Site::Prologue(Builder& b, const Workload& workload, int lanes, const Point& origin,
                    int axis) {
  return {b, workload, workload.stage().prologue, lanes, origin, axis};
}

Site Site::Epilogue(Builder& b, const Workload& workload, int lanes, const Point& origin,
                    int axis) {
  Site site(b, workload, workload.stage().epilogue, lanes, origin, axis);
  site.Bind(site.output(), origin);
  return site;
}

const Operand& Site::operand(int argument) const {
  return argument == output() ? workload_->output : workload_->inputs[argument];
}

void Site::Bind(int argument, const Point& origin) {
  origins_[argument] = b_->Let(AddressIn(*b_, *workload_, argument, origin));
}

void Site::BindLookups(const Formula& formula, const Point& origin) {
  if (formula.op != kAt) {
    for (const Formula& argument : formula.arguments) BindLookups(argument, origin);
    return;
  }
  std::map<size_t, int> positions;
  const Formula* source = &formula;
  for (; source->op == kAt; source = source->arguments.data()) {
    positions[origin.size() - 1 - source->index] = source->arguments[1].index;
  }
  const Operand& data = operand(source->index);
  Lookup lookup = {origins_.at(source->index), data.strides};
  for (const auto& [axis, input] : positions) {
    const int64_t stride = std::exchange(lookup.strides[axis], 0);
    Expr position = 0;
    if (operand(input).strides[axis_] != 0) {
      lookup.varying.push_back({input, data.shape[axis], stride});
    } else {
      const Expr& address = origins_.at(input);
      position = b_->Let(Convert(Expr({address.type().dtype}, {ir::Read{address}}), DType::kInt64));
      position = b_->Let(Min(b_->Let(Max(position, 0)), data.shape[axis] - 1));
    }
    lookup.origin = b_->Let(lookup.origin + (position - origin[axis]) * stride);
  }
  lookups_.emplace(&formula, std::move(lookup));
}

Expr Site::LoadInput(int input, const Evaluation& evaluation) const {
  return b_->Let(ir::Load(Address(input, evaluation.step),
                          {lanes_, evaluation.count, operand(input).strides[axis_]}));
}

Expr Site::LookUp(const Lookup& lookup, const Evaluation& evaluation) const {
  const Expr address = lookup.origin + Offset(evaluation.step, lookup.strides);
  const int64_t stride = lookup.strides[axis_];
  if (lookup.varying.empty()) return b_->Let(ir::Load(address, {lanes_, evaluation.count, stride}));
  const auto whole = [&](int64_t value) { return ir::Splat(value, lanes_, DType::kInt64); };
  Expr offsets = Convert(ir::LaneNumbers(lanes_), DType::kInt64) * whole(stride);
  for (const Lookup::Axis& axis : lookup.varying) {
    const Expr position = LoadInput(axis.positions, evaluation);
    const Expr inside =
        Min(Max(position, Like(position, 0)), Like(position, static_cast<double>(axis.extent - 1)));
    offsets = b_->Let(offsets + Convert(inside, DType::kInt64) * whole(axis.stride));
  }
  return b_->Let(LoadAt(address, offsets, evaluation.count));
}

Expr Site::Address(int argument, const Point& step) const {
  return origins_.at(argument) + Offset(step, operand(argument).strides);
}

Expr Site::Emit(const Formula& formula, Evaluation& evaluation) const {
  for (const auto& [known, value] : evaluation.known) {
    if (*known == formula) return value;
  }
  const Expr value = [&] {
    switch (formula.op) {
      case kInput:
        return FromStorage(
            *b_, b_->Let(ToType(LoadInput(formula.index, evaluation), StorageType(formula.dtype))),
            formula.dtype);
      case kAt:
        return FromStorage(*b_, LookUp(lookups_.at(&formula), evaluation), formula.dtype);
      case kTable:
        return b_->Let(
            ir::Invoke(Instruction::kTable, {DType::kUint8, lanes_},
                       {Reinterpret(b_->argument(formula.arguments[0].index), DType::kUint8),
                        Emit(formula.arguments[1], evaluation)}));
      case kResult:
        return evaluation.result;
      default:
        return b_->Let(EmitOperation(*b_, formula, lanes_,
                                     [&](const Formula& part) { return Emit(part, evaluation); }));
    }
  }();
  evaluation.known.emplace_back(&formula, value);
  return value;
}

Expr Site::Value(const Point& step, const Expr& count, const Expr& result) const {
  Evaluation evaluation = {step, count, b_->Let(result)};
  return Emit(*formula_, evaluation);
}

void Site::Store(const Point& step, const Expr& count, const Expr& result) const {
  Write(step, count, Value(step, count, result));
}

void Site::Write(const Point& step, const Expr& count, const Expr& value) const {
  const Operand& to = workload_->output;
  b_->Store(Address(output(), step),
            ToType(ToStorage(value, formula_->dtype), StorageType(to.dtype)),
            {lanes_, count, to.strides[axis_]});
}

void Site::Prefetch(const Point& step, int64_t elements) const {
  for (const auto& [argument, origin] : origins_) {
    const Shape& strides = operand(argument).strides;
    if (strides[axis_] != 1 || strides[kWidthAxis] == 0 || argument == workload_->overwrites)
      continue;
    for (int64_t done = 0; done < elements;
         done += kCacheLineBytes / SizeOf(operand(argument).dtype)) {
      b_->Prefetch(Address(argument, step) + done,
                   argument == output() ? Use::kWrite : Use::kReadSoon);
    }
  }
}

}  // namespace hone
