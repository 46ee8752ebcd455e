// The outer shape that direct and Winograd convs share. Pixels are cut into blocks, and panels of
// filters into groups; a part is one block under one group. A block's input is first prepared
// (padded or transformed), either by each part for itself or once for all in an earlier phase.
#pragma once

#include "compiler/templates/packing.h"
#include "compiler/templates/templates.h"

namespace hone {

struct BlockedWork {
  int64_t blocks;
  // The largest block's share of the pixels.
  double largest_block;
  int64_t filter_parts;
  Panels panels;
  bool shared;
  bool prefetch;

  // For the whole layer, done once.
  double prepare_cycles;
  double arithmetic_cycles;
  double finish_cycles;
  double input_bytes;
  double prepared_bytes;
  // Memory that one part writes and reads again, besides its prepared input.
  double partial_bytes;
  double slab_bytes;
};

Cost EstimateBlocked(const BlockedWork& work, const Setting& setting);

// 1, then `threads` times 1, 2, 4 and so on, ending at `most`.
Shape PieceCounts(int threads, int64_t most);

// The counts of filter groups worth trying.
Shape FilterPartChoices(const Setting& setting, const Panels& panels);

// Whether to try preparing the input once for all. It saves each group of filters from repeating
// the work, but passes the result between cores, which only pays when there are many.
bool MayPrepareOnce(const Setting& setting, int64_t filter_parts);

// The counts of blocks that cut `tiles`, with `bytes` in all, to suit the caches and the threads.
Shape BlockChoices(const Setting& setting, int64_t tiles, int64_t bytes, int64_t filter_parts);

// How many threads to cut independent parts for.
int64_t Workers(const Setting& setting);

// For a phase that only moves data: enough parts to balance, none of them tiny.
int64_t StreamingParts(const Setting& setting, int64_t items, int64_t total_floats);

}  // namespace hone
