// Which routes this CPU can take. It is the only file that is compiled for every CPU of its architecture.

#if defined(__x86_64__)

extern "C" bool sayso_has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

extern "C" bool sayso_has_avx512() {
    return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

#elif defined(__APPLE__)

extern "C" bool sayso_has_neon() { return true; }

#else

#include <sys/auxv.h>

extern "C" bool sayso_has_neon() { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }

#endif
