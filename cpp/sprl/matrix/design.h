#pragma once

#include <memory>

#include "sprl/base/workers.h"
#include "sprl/matrix/sums.h"

namespace sprl {

// An estimate of the working columns' covariance.
struct Spectrum {
  Table directions;    // The leading eigenvectors, one a column. Their number is a multiple of 4.
  Vector eigenvalues;  // One a feature: theirs, and then a model of the others, which are positive.
  Table squares;       // Each centred row's squared length along each direction, and in the rest.
};

// X as the solvers see it: in working coordinates, and swept by the fit's threads.
class Design {
 public:
  // X in its own coordinates, unchecked: enough to score rows.
  Design(std::shared_ptr<Matrix> x, std::shared_ptr<Workers> workers);

  // The coordinates of a fit are chosen in three steps. Only the second reads every row, and its
  // sums add up across blocks of rows.
  //
  // 1. A typical value and size for each column, from a few rows. Squaring x - median keeps the
  //    digits of a column with a large mean, and leaves a constant column exactly zero.
  void choose_pivots(const VectorView& row_weights, bool intercept, bool standardize);
  // 2. The columns' weighted sums over `rows`. This checks every cell in them.
  ColumnSums measure(Rows rows, const VectorView& weights) const;
  // 3. With `standardize`, unit variance (unit mean square, if no intercept absorbs the mean).
  void scale(const ColumnSums& sums, double total_weight, bool standardize);

  void set_coordinates(Coordinates coordinates) { coordinates_ = std::move(coordinates); }

  Index n_rows() const { return x_->n_rows; }
  Index n_features() const { return x_->n_features; }
  double row_length() const { return x_->n_stored / std::max<Index>(n_rows(), 1) + 1; }
  bool has_intercept() const { return coordinates_.constant != 0; }
  const Coordinates& coordinates() const { return coordinates_; }
  Workers& workers() const { return *workers_; }
  Reserve* reserve() const { return x_->reserve(); }

  // Whether solvers keep a p x p matrix. A block of a larger X has to follow the whole.
  bool uses_gram;
  // Failing that, solvers use this if it is set. They then need a penalty.
  std::shared_ptr<const Spectrum> spectrum;

  // Beyond this share of a range of rows, reading all of them is quicker than picking.
  double most_picked() const { return x_->by_rows() ? 0.9 : 0.3; }

  Index block_rows() const { return block_rows_; }
  std::unique_ptr<Block> block() const { return x_->block(block_rows_, coordinates_); }

  // Loads each chunk of `rows` and calls body(sum, block, position of the chunk in rows), with one
  // copy of `zero` a shard; returns their total. `cost` is the work for each stored entry.
  template <class Sum, class Body>
  Sum sum(Rows rows, double cost, Sum zero, Body body, int most_shards = 1 << 16) const {
    const double operations = rows.size() * (row_length() + kRowOverhead) * cost;
    const int n_shards = std::min(most_shards, workers_->shards_for(operations));
    struct alignas(64) Shard {  // a cache line each, so that threads do not share one
      Sum sum;
      std::unique_ptr<Block> block;
    };
    std::vector<Shard> shards(n_shards);
    for (int shard = 1; shard < n_shards; ++shard) shards[shard].sum = zero;
    shards[0].sum = std::move(zero);
    const Index chunk = std::clamp<Index>(rows.size() / n_shards + 1, 1, block_rows_);
    workers_->parallel_for(rows.size(), chunk, n_shards, [&](int index, Index begin, Index size) {
      Shard& shard = shards[index];
      if (!shard.block) shard.block = block();
      const Index next = std::min(begin + n_shards * chunk, rows.size());
      shard.block->load(rows.slice(begin, size),
                        rows.slice(next, std::min(chunk, rows.size() - next)));
      body(shard.sum, *shard.block, begin);
    });
    for (int shard = 1; shard < n_shards; ++shard) shards[0].sum += shards[shard].sum;
    return std::move(shards[0].sum);
  }

  template <class Body>
  void for_each(Rows rows, double cost, Body body) const {
    sum(rows, cost, 0, [&](int&, Block& block, Index position) { body(block, position); });
  }

  Rows all_rows() const { return Rows(Index{0}, n_rows()); }

  // Z w, one line for each of `rows`; with `squared`, Z's entries are squared first.
  Table scores(Rows rows, const Coefs& w, bool squared = false) const;
  // Both kinds of score from one read of each row: Z w, and the squared entries times v.
  std::pair<Vector, Vector> scores_and_squares(Rows rows, const Coefs& w, const Coefs& v) const;
  // Z' factors, for one line of factors for each of `rows`.
  Coefs accumulate(Rows rows, const Table& factors) const;
  // The working features of `rows`, without the constant.
  Table gather(Rows rows) const;
  // A view of such working `features`, with the same threads and choice of solver.
  Design with_rows(const Table& features) const;

  // Each working column's largest value minus its least, over at least one row.
  Vector spans(Rows rows) const;

  // Throws BadCell for the first cell that is not finite, or else for one too large to square.
  void find_bad_cell() const;

 private:
  static constexpr double kRowOverhead = 8;

  std::shared_ptr<Matrix> x_;
  std::shared_ptr<Workers> workers_;
  Coordinates coordinates_;
  Index block_rows_;
};

// Whether a p x p matrix is a good way to solve with an X of this shape.
bool suits_gram(double n_rows, double n_features, double n_stored);

}  // namespace sprl
