// What Python must know of the machine before it calls a kernel.
#ifdef _OPENMP
#include <omp.h>
#endif

#include "simd.h"

// Returns the most floats in a vector that one of our builds could use on this CPU.
GCL_EXPORT gcl::i64 gcl_most_lanes() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni") ? 16 : 8;
  }
#endif
  return 4;
}

// Returns the number of threads that OMP_NUM_THREADS allows, or else that of the usable cores.
GCL_EXPORT gcl::i64 gcl_most_threads() {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}
