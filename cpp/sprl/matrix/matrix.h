#pragma once

#include <memory>

#include "sprl/base/workers.h"

namespace sprl {

// Working coordinates: z_j = (x_j - shift_j) * gain_j, and a last entry `constant` that is 1 where
// the model has an intercept and 0 where it has none. Sparse matrices are never shifted.
struct Coordinates {
  Vector shift;
  Vector gain;
  Vector sizes;  // each working column's deviation, or root mean square without an intercept
  double constant = 1;
  bool unit_gain = true;
};

// One thread's window on a few rows Z, in working coordinates. Tables with one line a row of the
// window are row-major, and as wide as the Coefs that they go with.
class Block {
 public:
  Block(Index n_features, Index capacity, const Coordinates& coordinates)
      : n_features_(n_features), capacity_(capacity), coordinates_(coordinates) {}
  virtual ~Block() = default;

  // At most `capacity` rows. `upcoming` are those of the next load, if they are known.
  void load(Rows rows, Rows upcoming = {}) {
    rows_ = rows;
    upcoming_ = upcoming;
    fetched_rows_ = fetched_cells_ = 0;
    squared_ = gathered_ = false;
  }
  const Rows& rows() const { return rows_; }

  // Until the next load, Z stands for its entries' squares.
  void square() {
    squared_ = true;
    gathered_ = false;
  }

  // A hint that `row` will be loaded soon.
  virtual void prefetch(Index /*row*/) const {}

  // Starts to fetch a little more of the upcoming rows. Call it often during long arithmetic.
  virtual void look_ahead() {}

  // out = Z w
  virtual void scores(const Coefs& w, double* out) = 0;
  // sums += Z' factors
  virtual void accumulate(const double* factors, Coefs& sums) = 0;

  // Z as a dense table, in the first lines of a buffer padded with zero columns. The caller may
  // overwrite those lines as its last use of this load.
  Table& panel() {
    if (panel_.rows() < rows_.size()) {
      // A stride of whole kilobytes would map every line to the same few cache sets.
      const Index stride = round_up(n_features_ + 1, 4);
      panel_.setZero(std::min(capacity_, 2 * rows_.size()), stride + (stride % 32 == 0 ? 4 : 0));
    }
    if (!gathered_) {
      gather(panel_);
      panel_.col(n_features_).head(rows_.size()).setConstant(coordinates_.constant);
      if (squared_) panel_.topRows(rows_.size()) = panel_.topRows(rows_.size()).cwiseAbs2();
      gathered_ = true;
    }
    return panel_;
  }

 protected:
  // Writes the features of the loaded rows, unsquared.
  virtual void gather(Table& panel) const = 0;

  const Index n_features_;
  const Index capacity_;
  const Coordinates& coordinates_;
  Rows rows_;
  Rows upcoming_;
  Index fetched_rows_ = 0;
  Index fetched_cells_ = 0;
  bool squared_ = false;
  bool gathered_ = false;

 private:
  Table panel_;
};

// Copies in memory of some rows of an X on disk. Blocks read those rows from here.
class Reserve {
 public:
  virtual ~Reserve() = default;

  virtual Index capacity() const = 0;
  virtual bool holds(Index row) const = 0;
  // Replaces the rows held, in one pass in file order.
  virtual void fill(const RowList& rows, Workers& workers) = 0;
};

// A view of the user's X. Its dtype and layout are known only behind this interface.
class Matrix {
 public:
  Matrix(Index n_rows, Index n_features, double n_stored, bool sparse)
      : n_rows(n_rows), n_features(n_features), n_stored(n_stored), sparse(sparse) {}
  virtual ~Matrix() = default;

  virtual std::unique_ptr<Block> block(Index capacity, const Coordinates& coordinates) const = 0;

  // Whether each row lies together in memory.
  virtual bool by_rows() const { return true; }

  // Null if X is in memory.
  virtual Reserve* reserve() { return nullptr; }

  // Whether some cell is stored twice. Only `scores` and `accumulate`, unsquared, allow that.
  virtual bool has_duplicates() const { return false; }

  // Throws BadCell for the first entry of `row` that is NaN or at least `limit` in size.
  virtual void check_row(Index row, double limit) const = 0;

  const Index n_rows;
  const Index n_features;
  const double n_stored;
  const bool sparse;
};

}  // namespace sprl
