// What the templates of routines share. They have no knobs.
#pragma once

#include "compiler/templates/access.h"
#include "compiler/templates/operations.h"
#include "compiler/templates/template.h"

namespace hone {

class RoutineTemplate {
 public:
  struct Knobs {};

  static constexpr std::array<Knob<Knobs>, 0> kKnobs = {};

  RoutineTemplate(const Workload& workload, const Setting& setting)
      : workload_(workload), setting_(setting), lanes_(setting.target.lanes()) {}

  static std::vector<Knobs> Space() { return {{}}; }
  static const char* Objection(const Knobs& /*k*/) { return nullptr; }
  Cost Estimate(const Knobs& /*k*/) const {
    return {.arithmetic = static_cast<double>(ElementCount(workload_.inputs[0].shape))};
  }

 protected:
  static bool Is(const Workload& workload, Routine::Kind kind) {
    return workload.routine() != nullptr && workload.routine()->kind == kind;
  }

  static Expr AnyLane(Builder& b, const Expr& mask) {
    return AsIndex(Lane(AcrossLanes(b, mask, std::bind_front(ir::Bitwise, ir::Operator::kBitOr)),
                        0)) < 0;
  }

  Expr Input(const Builder& b, int index) const {
    return Reinterpret(b.argument(index), StorageType(workload_.inputs[index].dtype));
  }
  Expr Output(const Builder& b) const {
    return Reinterpret(b.argument(static_cast<int>(workload_.inputs.size())),
                       StorageType(workload_.output.dtype));
  }
  // An input that is a count, as an index from 0 to `most`.
  Expr Count(Builder& b, int index, int64_t most) const {
    return b.Let(
        ir::AsIndex(Min(Max(ir::LoadScalar(Input(b, index)), ir::Wide(0)), ir::Wide(most))));
  }
  // `body` gets each of `items`, which `parts` parts share.
  Phase ForEach(const char* name, int64_t parts, int64_t items,
                const std::function<void(Builder&, const Expr&)>& body) const {
    return MakePhase(name, workload_.inputs.size(), parts, [&](Builder& b, const Expr& part) {
      const Range own = Share(b, part, parts, items);
      b.For(own.begin, own.end, [&](const Expr& item) { body(b, item); });
    });
  }
  // Covers `total` elements in vectors. `body` gets where each starts, and its access.
  void ForVectors(Builder& b, const Expr& total,
                  const std::function<void(const Expr&, const ir::Access&)>& body) const {
    const Expr whole = b.Let(total / lanes_);
    b.For(whole, [&](const Expr& vector) { body(b.Let(vector * lanes_), {lanes_}); });
    b.If(whole * lanes_ < total,
         [&] { body(b.Let(whole * lanes_), {lanes_, b.Let(total - whole * lanes_)}); });
  }

  const Workload& workload() const { return workload_; }
  const Setting& setting() const { return setting_; }
  int lanes() const { return lanes_; }

 private:
  const Workload& workload_;
  const Setting& setting_;
  const int lanes_;
};

}  // namespace hone
