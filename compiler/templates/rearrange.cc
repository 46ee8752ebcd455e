// A copy that changes the innermost axis, by shuffles in registers: a transposition, a channel
// shuffle, a pixel shuffle, or every second element.
#include <algorithm>
#include <bit>
#include <map>

#include "compiler/templates/blocking.h"
#include "compiler/templates/collapse.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

// One vector of the output: where it goes, and where each of its lanes comes from.
struct Piece {
  int64_t to;
  Shape from;
};

// A tile's output, cut into vectors.
std::vector<Piece> PiecesOf(const Workload& copy, const Shape& tile, int lanes) {
  std::vector<Piece> pieces;
  ForEachIndex(tile, [&](const Shape& index) {
    const int64_t to = OffsetOf(index, copy.output.strides);
    if (pieces.empty() || std::ssize(pieces.back().from) == lanes ||
        to != pieces.back().to + std::ssize(pieces.back().from)) {
      pieces.push_back({to, {}});
    }
    pieces.back().from.push_back(OffsetOf(index, copy.inputs[0].strides));
  });
  return pieces;
}

// The fewest loads that cover a piece's sources: the first and last offset of each.
std::map<int64_t, int64_t> LoadsFor(const Piece& piece, int lanes) {
  Shape sources = piece.from;
  std::ranges::sort(sources);
  std::map<int64_t, int64_t> loads;
  for (const int64_t source : sources) {
    const bool covered = !loads.empty() && source < loads.rbegin()->first + lanes;
    loads[covered ? loads.rbegin()->first : source] = source;
  }
  return loads;
}

class Rearrange {
 public:
  struct Knobs {
    // Transpose squares, which suits two long axes. Otherwise each vector is picked from a few
    // loads.
    int64_t square = 0;
  };

  static constexpr const char* kName = "rearrange";
  static constexpr std::array<Knob<Knobs>, 1> kKnobs = {{{"square", &Knobs::square, 0, 1}}};

  static bool Applies(const Workload& workload) {
    const Stage& stage = workload.stage();
    if (!stage.elementwise() || stage.epilogue != Formula::Input(0) || workload.overwrites >= 0 ||
        workload.inputs.size() != 1 || ElementCount(workload.output.shape) == 1) {
      return false;
    }
    const int64_t inner = MemoryOrder(workload.output).back();
    return workload.output.strides[inner] == 1 && workload.inputs[0].strides[inner] != 0;
  }

  Rearrange(const Workload& workload, const Setting& setting)
      : copy_(Collapsed(workload, workload.output.shape, workload.output).workload),
        shape_(copy_.output.shape),
        setting_(setting),
        lanes_(setting.target.lanes()),
        across_(std::ranges::find(copy_.inputs[0].strides, 1) - copy_.inputs[0].strides.begin()) {}

  static std::vector<Knobs> Space() { return {{0}, {1}}; }

  const char* Objection(const Knobs& k) const {
    constexpr int64_t kMostVectors = 32;
    if (k.square != 0)
      return across_ + 1 < shape_.size() ? nullptr : "there is nothing to transpose";
    const Shape tile = TileOf(k);
    if (ElementCount(tile) > kMostVectors * lanes_ || UnevenAxes(tile) > 1)
      return "the tile would make too much code";
    const bool long_runs = across_ + 1 == shape_.size() && shape_.back() >= lanes_;
    return long_runs ? "whole vectors can be copied as they are" : nullptr;
  }

  Cost Estimate(const Knobs& k) const {
    const Shape tile = TileOf(k);
    int64_t cycles = 4;
    if (k.square != 0) {
      cycles += int64_t{lanes_} * (2 + std::bit_width(static_cast<unsigned>(lanes_)));
    } else {
      for (const Piece& piece : PiecesOf(copy_, tile, lanes_))
        cycles += 1 + 2 * std::ssize(LoadsFor(piece, lanes_));
    }
    return {.arithmetic =
                static_cast<double>(ElementCount(GridOf(tile)) * cycles) / setting_.threads};
  }

  Implementation Generate(const Knobs& k) const {
    const Shape tile = TileOf(k);
    const Shape grid = GridOf(tile);
    const int64_t parts = StreamingParts(setting_, ElementCount(grid), ElementCount(shape_));
    return {{{MakePhase("rearrange", 1, parts, [&](Builder& b, const Expr& part) {
      const Range items = Share(b, part, parts, ElementCount(grid));
      b.For(items.begin, items.end, [&](const Expr& index) {
        Spot spot = {Unflatten(b, index, grid), b.argument(0), b.argument(1)};
        for (size_t axis = 0; axis < tile.size(); ++axis) {
          spot.origin[axis] = b.Let(spot.origin[axis] * tile[axis]);
          spot.from = b.Let(spot.from + spot.origin[axis] * copy_.inputs[0].strides[axis]);
          spot.to = b.Let(spot.to + spot.origin[axis] * copy_.output.strides[axis]);
        }
        if (k.square != 0) {
          EmitSquare(b, spot);
        } else {
          EmitTile(b, spot, tile, 0);
        }
      });
    })}}};
  }

 private:
  struct Spot {
    Point origin;
    Expr from, to;
  };

  // Enough of the innermost axes of each side to fill vectors.
  Shape TileOf(const Knobs& k) const {
    Shape tile(shape_.size(), 1);
    if (k.square != 0) {
      tile.back() = tile[across_] = lanes_;
      return tile;
    }
    for (const Operand* side : {&copy_.output, copy_.inputs.data()}) {
      const Shape order = MemoryOrder(*side);
      int64_t run = 1;
      for (auto axis = order.rbegin(); axis != order.rend() && run < lanes_; ++axis) {
        if (side->strides[*axis] >= lanes_) break;
        run *= tile[*axis] = std::min<int64_t>(shape_[*axis], lanes_);
      }
    }
    return tile;
  }

  Shape GridOf(const Shape& tile) const {
    Shape grid(tile.size());
    std::ranges::transform(shape_, tile, grid.begin(), CeilDiv);
    return grid;
  }

  int UnevenAxes(const Shape& tile) const {
    int count = 0;
    for (size_t axis = 0; axis < tile.size(); ++axis)
      count += shape_[axis] % tile[axis] != 0 ? 1 : 0;
    return count;
  }

  // A tile that hangs over the end of an axis from `axis` on gets code of its own.
  void EmitTile(Builder& b, const Spot& spot, const Shape& tile, size_t axis) const {
    while (axis < tile.size() && shape_[axis] % tile[axis] == 0) ++axis;
    if (axis == tile.size()) return EmitPieces(b, spot, tile);
    Shape last = tile;
    last[axis] = shape_[axis] % tile[axis];
    b.If(
        spot.origin[axis] < shape_[axis] - last[axis], [&] { EmitTile(b, spot, tile, axis + 1); },
        [&] { EmitTile(b, spot, last, axis + 1); });
  }

  void EmitPieces(Builder& b, const Spot& spot, const Shape& tile) const {
    Shape corner = tile;
    for (int64_t& index : corner) --index;
    const int64_t end = OffsetOf(corner, copy_.inputs[0].strides) + 1;
    for (const Piece& piece : PiecesOf(copy_, tile, lanes_)) {
      std::optional<Expr> value;
      for (const auto& [first, last] : LoadsFor(piece, lanes_)) {
        const Expr loaded = b.Let(ir::Load(
            spot.from + first, {lanes_, first + lanes_ <= end ? lanes_ : last + 1 - first}));
        std::vector<int> picks(lanes_);
        for (int lane = 0; lane < lanes_; ++lane) {
          const int64_t source = lane < std::ssize(piece.from) ? piece.from[lane] : -1;
          picks[lane] =
              source >= first && source <= last ? lanes_ + static_cast<int>(source - first) : lane;
        }
        value = b.Let(Pick(value.value_or(loaded), loaded, picks));
      }
      b.Store(spot.to + piece.to, value.value_or(0), {lanes_, std::ssize(piece.from)});
    }
  }

  // Interleaving the two halves of the rows, log2(lanes) times over, transposes a square.
  void EmitSquare(Builder& b, const Spot& spot) const {
    const Expr height = b.Let(ActiveLanes(spot.origin.back(), shape_.back(), lanes_, lanes_));
    const Expr width = b.Let(ActiveLanes(spot.origin[across_], shape_[across_], lanes_, lanes_));
    std::vector<Expr> rows(lanes_);
    for (int64_t row = 0; row < lanes_; ++row) {
      rows[row] = b.Let(Select(
          row < height, ir::Load(spot.from + row * copy_.inputs[0].strides.back(), {lanes_, width}),
          ir::Constant(0, lanes_)));
    }
    for (int round = 1; round < lanes_; round *= 2) {
      const std::vector<Expr> old = rows;
      for (int row = 0; row < lanes_; ++row) {
        rows[row] = b.Let(Interleave(old[row / 2], old[row / 2 + lanes_ / 2], row % 2 == 1));
      }
    }
    for (int64_t row = 0; row < lanes_; ++row) {
      b.If(row < width, [&] {
        b.Store(spot.to + row * copy_.output.strides[across_], rows[row], {lanes_, height});
      });
    }
  }

  const Workload copy_;
  const Shape& shape_;
  const Setting& setting_;
  const int lanes_;
  const size_t across_;  // The axis along which the input is contiguous, or past the last.
};

}  // namespace

Template RearrangeTemplate() { return TemplateFor<Rearrange>::Get(); }

}  // namespace hone
