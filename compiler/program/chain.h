// A chain is a run of steps that go down an image together, one band of rows at a time. The tensors
// between them are never whole: a window of each stays in one core's cache.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "compiler/program/program.h"

namespace hone {

struct Chain {
  int begin;  // Of the steps.
  int end;
  int64_t rows;  // Of the last step's output, in a band.

  bool operator==(const Chain&) const = default;
};

inline constexpr int kMostChainSteps = 8;

struct Rows {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t count() const { return end - begin; }
};

// The rows of an input that some rows of the output read.
Rows RowsRead(const Workload& workload, int input, const Rows& outputs);

// The work of some output rows of one image. Each operand starts at its RowsRead.
Workload BandOf(Workload workload, const Rows& outputs);

// How the steps of a chain pass rows on. It refers to the program.
class ChainLayout {
 public:
  // Nothing, if the steps cannot be a chain.
  static std::optional<ChainLayout> Of(const Program& program, const std::vector<Lifetime>& lives,
                                       StepRange range);

  std::span<const Step> steps() const { return steps_; }
  int64_t batch() const { return steps_.back().workload.output.shape[kBatchAxis]; }
  int64_t height() const { return steps_.back().workload.output.shape[kHeightAxis]; }
  // The buffers that only the chain touches, each with the bytes from one row to the next.
  const std::map<int, int64_t>& inner() const { return inner_; }

  // The rows that each step must make for these rows of the chain's outputs.
  std::vector<Rows> Needs(const Rows& outputs) const;
  // Each thread takes some rows of an image, and makes again those that it shares with another.
  std::vector<Rows> Segments(int threads) const;

 private:
  bool FindInner(const Program& program, const std::vector<Lifetime>& lives, StepRange range);

  std::span<const Step> steps_;
  std::map<int, int64_t> inner_;
};

// Not with branches or loops, where the order of steps does not say which values are live.
bool MayHaveChains(const Program& program);

// Gives the chains' steps outputs of their own, because a band may read rows that another has
// finished with. Refuses chains that overlap, are out of order, or have no layout.
StatusOr<Program> PrepareForChains(Program program, std::span<const Chain> chains);

// The same for every step that a chain could have.
Program PrepareForAnyChain(Program program);

}  // namespace hone
