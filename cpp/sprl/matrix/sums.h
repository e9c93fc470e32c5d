#pragma once

#include "sprl/matrix/matrix.h"

namespace sprl {

// A gradient and the value that goes with it, summed over rows.
struct ValueAndSlope {
  double value = 0;
  Coefs slope;

  void operator+=(const ValueAndSlope& other) {
    value += other.value;
    slope += other.slope;
  }
};

// The weighted sums of each working column and of its squares.
struct ColumnSums {
  Coefs first;
  Coefs second;

  static ColumnSums zero(Index n_features) {
    return {Coefs::Zero(n_features + 1, 1), Coefs::Zero(n_features + 1, 1)};
  }
  static ColumnSums from_table(const Table& both) { return {both.col(0), both.col(1)}; }
  Table table() const {
    Table both(first.rows(), 2);
    both << first, second;
    return both;
  }
  // Leaves the block squared.
  void add(Block& block, const double* weights) {
    block.accumulate(weights, first);
    block.square();
    block.accumulate(weights, second);
  }
  void operator+=(const ColumnSums& other) {
    first += other.first;
    second += other.second;
  }
};

}  // namespace sprl
