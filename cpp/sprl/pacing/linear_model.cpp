#include "sprl/pacing/linear_model.h"

#include <cmath>

namespace sprl {

struct alignas(64) LinearModel::Tally {
  Index n_changed = 0;
  Index n_added = 0;
  double weight_added = 0;
};

LinearModel::LinearModel(Solver& solver, Flags clean, Flags barred, Vector sample_weights,
                         Penalty penalty)
    : solver_(solver),
      clean_(std::move(clean)),
      barred_(std::move(barred)),
      sample_weights_(std::move(sample_weights)),
      penalty_(std::move(penalty)),
      selected_(clean_),
      row_weights_(clean_.select(sample_weights_, 0)),
      n_selected_(clean_.count()) {
  solver.check_shapes(row_weights_, penalty_);
  if (solver.loss().is_squared_distance()) {
    screen_.emplace(solver.design());
  } else {
    losses_.resize(clean_.size());
  }
}

void LinearModel::start_from_clean_rows() {
  const bool has_clean_rows = row_weights_.any(), has_anchor = penalty_.anchor.size() > 0;
  if (has_anchor) return solver_.restart(penalty_.anchor);
  solver_.solve(has_clean_rows ? row_weights_ : sample_weights_, {penalty_.alpha, 0, {}});
  penalty_.anchor = solver_.coefs();
}

void LinearModel::set_selected(Index row, bool selected, Tally& tally) {
  const Index change = ((selected && !barred_[row]) || clean_[row]) - selected_[row];
  if (change == 0) return;
  selected_[row] = change > 0;
  row_weights_[row] = selected_[row] * sample_weights_[row];
  ++tally.n_changed;
  tally.n_added += change;
  tally.weight_added += change * sample_weights_[row];
}

void LinearModel::decide(Block& block, double threshold, bool first_sight, Tally& tally) {
  const Rows& rows = block.rows();
  Table scores(rows.size(), solver_.coefs().cols());
  Vector losses(rows.size());
  block.scores(solver_.coefs(), scores.data());
  solver_.loss().values(rows, scores.data(), losses.data());
  if (screen_ && first_sight) screen_->measure(block);
  Tally own = tally;
  for (Index i = 0; i < rows.size(); ++i) {
    if (screen_) screen_->record(rows[i], losses[i], losses[i] < threshold);
    if (!screen_) losses_[rows[i]] = losses[i];
    set_selected(rows[i], losses[i] < threshold, own);
  }
  tally = own;
}

void LinearModel::sweep(Rows range, double threshold, bool screening) {
  const Design& design = solver_.design();
  const bool unpaced = std::isinf(threshold);
  const bool scored = scored_w_.size() > 0 && scored_w_ == solver_.coefs();

  Workers& workers = design.workers();
  const Index n = range.size();
  const int n_shards = workers.shards_for(n * design.row_length());
  const Index chunk = std::min(Screen::kChunk, n / (2 * n_shards) + 1);
  std::vector<Tally> tallies(n_shards);
  workers.parallel_for(n, chunk, n_shards, [&](int shard, Index position, Index size) {
    const Index first = range[position];
    if (unpaced || scored) {
      for (Index row = first; row < first + size; ++row) {
        set_selected(row, unpaced || losses_[row] < threshold, tallies[shard]);
      }
      return;
    }
    Index doubtful[Screen::kChunk];
    Rows rows(first, size);
    if (screening) {
      const Index count = screen_->find_doubtful(first, size, doubtful);
      if (count < design.most_picked() * size) rows = Rows(doubtful, count);
    }
    const auto block = rows.size() > 0 ? design.block() : nullptr;
    for (Index at = 0; at < rows.size(); at += design.block_rows()) {
      block->load(rows.slice(at, std::min(design.block_rows(), rows.size() - at)));
      decide(*block, threshold, !screening, tallies[shard]);
    }
  });
  for (const Tally& tally : tallies) {
    mask_changed_ |= tally.n_changed > 0;
    n_selected_ += tally.n_added;
    noisy_weight_ += tally.weight_added;
  }
}

Index LinearModel::select(double threshold) {
  const Design& design = solver_.design();
  const bool unpaced = std::isinf(threshold);
  const bool screening = !unpaced && screen_ && screen_->move_to(solver_.coefs(), threshold);

  Reserve* reserve = design.reserve();
  if (!reserve || (screening && screen_->hold_doubtful(*reserve))) {
    sweep(design.all_rows(), threshold, screening);
  } else {  // One read of each stretch of the file serves both the mask and the solver.
    const Index n = design.n_rows(), stretch = std::max(reserve->capacity() / 8, Screen::kChunk);
    for (Index first = 0; first < n; first += stretch) {
      const Rows range(first, std::min(stretch, n - first));
      sweep(range, threshold, screening);
      solver_.read_early(row_weights_, range);
    }
  }
  if (!unpaced && !screen_) scored_w_ = solver_.coefs();
  return n_selected_;
}

bool LinearModel::refit() {
  if (mask_changed_) solved_ = solver_.solve(row_weights_, penalty_);
  mask_changed_ = false;
  return solved_;
}

double LinearModel::mask_term(double threshold) const {
  return std::isinf(threshold) ? 0 : -threshold * noisy_weight_;
}

double LinearModel::objective(double threshold) {
  return solver_.total_loss() + penalty_.value(solver_.coefs()) + mask_term(threshold);
}

}  // namespace sprl
