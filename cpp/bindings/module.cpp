#include "bindings/bindings.h"

// Built once for each SIMD level, under a name that CMake gives.
PYBIND11_MODULE(SPRL_MODULE, module) {
  sprl::bindings::register_matrices(module);
  sprl::bindings::register_losses(module);
  sprl::bindings::register_solvers(module);
  sprl::bindings::register_pacing(module);
  sprl::bindings::register_noise(module);
  sprl::bindings::register_answers(module);
}
