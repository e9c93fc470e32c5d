#pragma once

#include <optional>

#include "sprl/pacing/loop.h"
#include "sprl/pacing/screen.h"
#include "sprl/solver/solver.h"

namespace sprl {

// A linear model under the loop: the mask v, and a solver for w.
class LinearModel final : public PacedModel {
 public:
  // Starts at the solver's w, with only the clean rows in use. `barred` rows are never selected.
  LinearModel(Solver& solver, Flags clean, Flags barred, Vector sample_weights, Penalty penalty);

  // Moves w to the fit of the clean rows, and anchors it there unless an anchor was given. With
  // neither clean rows nor an anchor, starts from the fit of all rows; theta should then be 0.
  void start_from_clean_rows();

  Index select(double threshold) override;
  bool refit() override;
  double objective(double threshold) override;

  const Flags& selected() const { return selected_; }
  const Vector& row_weights() const { return row_weights_; }
  // The mask's own part of J: the sum of -threshold * weight over selected noisy rows.
  double mask_term(double threshold) const;

 private:
  struct Tally;
  void sweep(Rows range, double threshold, bool screening);
  void decide(Block& block, double threshold, bool first_sight, Tally& tally);
  void set_selected(Index row, bool selected, Tally& tally);

  Solver& solver_;
  const Flags clean_;
  const Flags barred_;
  const Vector sample_weights_;
  Penalty penalty_;
  std::optional<Screen> screen_;
  Vector losses_;  // without a screen: each row's at `scored_w_`
  Coefs scored_w_;

  Flags selected_;
  Vector row_weights_;
  Index n_selected_;
  double noisy_weight_ = 0;  // of the selected noisy rows
  bool mask_changed_ = true;
  bool solved_ = false;
};

}  // namespace sprl
