#pragma once

#include <google/protobuf/repeated_field.h>

namespace hone {

using Rounds = google::protobuf::RepeatedField<double>;

struct Verdict {
  // The median over rounds of the holder's time over the challenger's.
  double speedup = 1;
  bool challenger_wins = false;
};

// Times at the same position are from one round, so drift cancels. A challenger must be faster by
// a margin, and in most rounds.
Verdict JudgeDuel(const Rounds& holder, const Rounds& challenger);

}  // namespace hone
