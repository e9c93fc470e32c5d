// Asks the CPU which build of the core it can run. Merely loading the wrong one can crash.

#include <pybind11/pybind11.h>

#if defined(SPRL_HAS_AVX2_BUILD) && defined(_MSC_VER)
#include <immintrin.h>
#include <intrin.h>
#endif

namespace {

bool runs_avx2_build() {
#if !defined(SPRL_HAS_AVX2_BUILD)
  return false;
#elif defined(_MSC_VER)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const bool fma = basic[2] & (1 << 12), xsave = basic[2] & (1 << 27),
             avx2 = extended[1] & (1 << 5);
  return fma && avx2 && xsave && (_xgetbv(0) & 6) == 6;
#else
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
}

}  // namespace

PYBIND11_MODULE(_cpu, module) { module.def("runs_avx2_build", &runs_avx2_build); }
