#include "sprl/base/product.h"

#include <algorithm>

namespace sprl {
namespace {

namespace simd = Eigen::internal;
// Widths are multiples of 4, so a wider register, such as AVX-512's, would overrun a row.
using Packet = simd::find_best_packet<double, 4>::type;
constexpr Index kLanes = simd::unpacket_traits<Packet>::size;
static_assert(4 % kLanes == 0, "a row must be a whole number of registers");
constexpr Index kDepthBlock = 96;  // keeps a strip of B in the first-level cache

struct Strip {
  Index depth;
  Strided a;
  const double* b;
  Index b_stride;
  double* c;
  Index c_stride;
  double sign;
  const std::function<void()>& between_tiles;
};

// One tile of C, summed in registers.
template <int kRows, int kPackets>
void add_tile(const Strip& s, Index row) {
  if (s.between_tiles) s.between_tiles();
  Packet sums[kRows][kPackets];
  for (auto& line : sums) {
    for (Packet& sum : line) sum = simd::pset1<Packet>(0);
  }
  const double* a = s.a.data + row * s.a.row_step;
  for (Index k = 0; k < s.depth; ++k) {
    Packet right[kPackets];
    for (int j = 0; j < kPackets; ++j) {
      right[j] = simd::ploadu<Packet>(s.b + k * s.b_stride + j * kLanes);
    }
    for (int i = 0; i < kRows; ++i) {
      const Packet left = simd::pset1<Packet>(a[i * s.a.row_step + k * s.a.depth_step]);
      for (int j = 0; j < kPackets; ++j) sums[i][j] = simd::pmadd(left, right[j], sums[i][j]);
    }
  }
  const Packet sign = simd::pset1<Packet>(s.sign);
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kPackets; ++j) {
      double* c = s.c + (row + i) * s.c_stride + j * kLanes;
      simd::pstoreu(c, simd::pmadd(sign, sums[i][j], simd::ploadu<Packet>(c)));
    }
  }
}

// Rows [row, rows) of a strip: tiles of kRows rows, then ever shorter ones.
template <int kRows, int kPackets>
void add_strip(const Strip& strip, Index row, Index rows) {
  for (; row + kRows <= rows; row += kRows) add_tile<kRows, kPackets>(strip, row);
  if constexpr (kRows > 1) add_strip<kRows / 2, kPackets>(strip, row, rows);
}

}  // namespace

void add_product(Index rows, Index cols, Index depth, Strided a, const double* b, Index b_stride,
                 double* c, Index c_stride, double sign, Part part,
                 const std::function<void()>& between_tiles) {
  if (depth == 0) return;
  const Index n_blocks = (depth + kDepthBlock - 1) / kDepthBlock;
  const Index block = (depth + n_blocks - 1) / n_blocks;
  for (Index k = 0; k < depth; k += block) {
    for (Index col = 0; col < cols; col += 3 * kLanes) {
      const Strip strip{std::min(block, depth - k),
                        {a.data + k * a.depth_step, a.row_step, a.depth_step},
                        b + k * b_stride + col,
                        b_stride,
                        c + col,
                        c_stride,
                        sign,
                        between_tiles};
      const Index first_row = part == Part::kLowerTriangle ? col : 0;
      if (cols - col >= 3 * kLanes) {
        add_strip<4, 3>(strip, first_row, rows);
      } else if (cols - col == 2 * kLanes) {
        add_strip<4, 2>(strip, first_row, rows);
      } else {
        add_strip<8, 1>(strip, first_row, rows);
      }
    }
  }
}

}  // namespace sprl
