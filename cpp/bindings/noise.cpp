#include "bindings/bindings.h"
#include "sprl/noise/label_likelihood.h"
#include "sprl/noise/label_mixture.h"
#include "sprl/noise/label_surprises.h"

namespace sprl::bindings {
namespace {

LabelMixture::Rows checked(const VectorView& labels, const VectorView& predictions,
                           const VectorView& variances, const Vector& parameters) {
  require(labels.size() == predictions.size() && labels.size() == variances.size(),
          "each label needs a prediction and a variance");
  require(parameters.size() == LabelMixture::kParameters, "the parameters have the wrong length");
  return {labels, predictions, variances};
}

void register_mixture(py::module_& module) {
  bind_class<LabelMixture>(module, "LabelMixture")
      .def(py::init<double, double, double, double, double, double>(), "label_median"_a,
           "spread_below"_a, "spread_above"_a, "least_scale"_a, "prediction_centre"_a,
           "prediction_spread"_a)
      .def(
          "components",
          [](const LabelMixture& self, VectorView y, VectorView m, VectorView v, const Vector& x) {
            return self.components(checked(y, m, v, x), x);
          },
          "labels"_a, "predictions"_a, "variances"_a, "parameters"_a, WithoutGil())
      .def(
          "chances_of_wrong",
          [](const LabelMixture& self, VectorView y, VectorView m, VectorView v, double centre,
             double spread, const Vector& x, const Table& masses, int n_threads) {
            Workers workers(n_threads, raise_pending_signal);
            return self.chances_of_wrong(checked(y, m, v, x), centre, spread, x, masses, workers);
          },
          "labels"_a, "predictions"_a, "variances"_a, "centre"_a, "spread"_a, "parameters"_a,
          "masses"_a, "n_threads"_a, WithoutGil())
      .def(
          "maximise",
          [](const LabelMixture& self, VectorView y, VectorView m, VectorView v,
             const Vector& weights, const Vector& doubts, const Vector& start, const Vector& centre,
             const Vector& precision) {
            return self.maximise(checked(y, m, v, start), weights, doubts, start, centre,
                                 precision);
          },
          "labels"_a, "predictions"_a, "variances"_a, "weights"_a, "doubts"_a, "start"_a,
          "centre"_a, "precision"_a, WithoutGil());
}

}  // namespace

void register_noise(py::module_& module) {
  register_mixture(module);
  module.def(
      "label_surprises",
      [](const Eigen::Ref<const Table>& logits, const Labels& labels, const Table& transition,
         int n_threads) {
        const Index c = transition.rows();
        require(transition.cols() == c && logits.cols() == score_count(c),
                "the logits and the transition matrix must have the same classes");
        require(labels.size() == logits.rows() && (labels.array() >= 0 && labels.array() < c).all(),
                "each row needs a label among the classes");
        Workers workers(n_threads, raise_pending_signal);
        return label_surprises(logits, labels, transition, workers);
      },
      "logits"_a, "labels"_a, "transition"_a, "n_threads"_a, WithoutGil());
  bind_class<LabelLikelihood>(module, "LabelLikelihood")
      .def(py::init<Table, Vector, Labels, Flags, Vector, Table, double, Table, Table>(),
           "scores"_a, "offset"_a, "labels"_a, "clean"_a, "weights"_a, "counts"_a, "pooling"_a,
           "centre"_a, "precision"_a)
      .def(
          "maximise",
          [](const LabelLikelihood& self, Table start, const Table& steps, int n_threads) {
            Workers workers(n_threads, raise_pending_signal);
            return self.maximise(std::move(start), steps, workers);
          },
          "start"_a, "steps"_a, "n_threads"_a, WithoutGil());
}

}  // namespace sprl::bindings
