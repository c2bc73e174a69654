// Vectors of floats. This file and formats.h hold all that differs between instruction sets.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#if defined(__AVX2__)
#pragma GCC diagnostic push
#if !defined(__clang__)  // GCC 12 warns about its own AVX-512 header
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#else
#include <arm_neon.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

#if defined(__AVX512F__)
constexpr int LANES = 16, REGISTERS = 32;
#elif defined(__AVX2__)
constexpr int LANES = 8, REGISTERS = 16;
#else
constexpr int LANES = 4, REGISTERS = 32;
#endif

// Has the compiler put a vector in a register here, and assume nothing about it afterwards.
#if defined(__AVX2__)
#define PIN(vector) asm volatile("" : "+v"(vector))
#else
#define PIN(vector) asm volatile("" : "+w"(vector))
#endif

template <class T>
struct VectorOf {
    typedef T Type __attribute__((vector_size(LANES * sizeof(T))));
};
template <class T>
using Vector = typename VectorOf<T>::Type;
using Floats = Vector<float>;
using Ints = Vector<int32_t>;

constexpr int divide_up(int count, int step) { return (count + step - 1) / step; }
constexpr int round_up(int count, int step) { return divide_up(count, step) * step; }

template <class T>
INLINE T read(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
INLINE void write(void* to, T value) {
    std::memcpy(to, &value, sizeof value);
}

// Has `count` elements brought into the second-level cache. The address need not be a valid one.
template <class T>
INLINE void fetch(const T* from, int count) {
    for (int i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(from + i, 0, 2);
}

INLINE Floats splat(float value) { return value - Floats{}; }
INLINE Floats load(const float* from) { return read<Floats>(from); }

// `load` and `store` with a count touch no more than that many elements. Other lanes load as zeros.
#if defined(__AVX512F__)

INLINE __mmask16 first_lanes(int count) { return (1u << count) - 1; }
INLINE Floats load_some(const float* from, int n) { return _mm512_maskz_loadu_ps(first_lanes(n), from); }
INLINE void store_some(float* to, Floats x, int n) { _mm512_mask_storeu_ps(to, first_lanes(n), x); }
INLINE Floats load_halves(const uint16_t* from) { return _mm512_cvtph_ps(read<__m256i>(from)); }
INLINE Floats maximum(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats reciprocal(Floats x) { return _mm512_rcp14_ps(x); }
INLINE Ints nearest(Floats x) { return Ints(_mm512_cvtps_epi32(x)); }
INLINE Floats fraction(Floats x) { return _mm512_reduce_ps(x, _MM_FROUND_NO_EXC); }
INLINE Floats times_power(Floats x, Floats exponent) { return _mm512_scalef_ps(x, exponent); }
INLINE float sum(Floats x) { return _mm512_reduce_add_ps(x); }
INLINE float largest(Floats x) { return _mm512_reduce_max_ps(x); }

#else
#if defined(__AVX2__)

INLINE __m256i first_lanes(int count) { return __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count); }
INLINE Floats load_some(const float* from, int n) { return _mm256_maskload_ps(from, first_lanes(n)); }
INLINE void store_some(float* to, Floats x, int n) { _mm256_maskstore_ps(to, first_lanes(n), x); }
INLINE Floats load_halves(const uint16_t* from) { return _mm256_cvtph_ps(read<__m128i>(from)); }
INLINE Floats maximum(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Ints nearest(Floats x) { return Ints(_mm256_cvtps_epi32(x)); }
INLINE Floats fraction(Floats x) { return x - _mm256_round_ps(x, _MM_FROUND_NO_EXC); }

INLINE float sum(Floats x) {
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

INLINE float largest(Floats x) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return std::max(half[0], half[1]);
}

#else

INLINE Floats load_some(const float* from, int n) {
    return Floats{from[0], n > 1 ? from[1] : 0, n > 2 ? from[2] : 0, 0};
}
INLINE void store_some(float* to, Floats x, int n) { std::memcpy(to, &x, n * sizeof(float)); }
INLINE Floats load_halves(const uint16_t* from) { return vcvt_f32_f16(read<float16x4_t>(from)); }
INLINE Floats maximum(Floats a, Floats b) { return vmaxq_f32(a, b); }
INLINE Ints nearest(Floats x) { return vcvtnq_s32_f32(x); }
INLINE Floats fraction(Floats x) { return x - vrndnq_f32(x); }
INLINE float sum(Floats x) { return vaddvq_f32(x); }
INLINE float largest(Floats x) { return vmaxvq_f32(x); }

#endif

INLINE Floats reciprocal(Floats x) { return 1 / x; }

// x times 2 to a whole power.
INLINE Floats times_power(Floats x, Floats exponent) {
    return x * Floats((nearest(-maximum(splat(-127), -exponent)) + 127) << 23);
}

#endif

INLINE Floats load(const float* from, int count) {
    return count >= LANES ? load(from) : load_some(from, count);
}

INLINE void store(float* to, Floats x, int count) {
    count >= LANES ? write(to, x) : store_some(to, x, count);
}

// 2 to the power x, within 4e-6. As in all that follows, a NaN stays one.
INLINE Floats power_of_two(Floats x) {
    x = maximum(splat(-60), x);  // so that not even its square is subnormal, which is slow
    Floats r = fraction(x);
    Floats near_one =
        ((((1.3333558e-3f * r + 9.6181291e-3f) * r + 5.5504109e-2f) * r + 0.24022651f) * r + 0.69314718f) *
            r +
        1;
    return times_power(near_one, x - r);
}

constexpr float LOG2_E = 1.44269504f;

INLINE Floats sigmoid(Floats x) { return reciprocal(1 + power_of_two(x * -LOG2_E)); }
INLINE Floats tanh(Floats x) { return 2 / (1 + power_of_two(x * (-2 * LOG2_E))) - 1; }
INLINE Floats gelu(Floats x) { return x * sigmoid(x * (x * x * 0.07135481f + 1.59576912f)); }

// x + sin²(πx) / π. The series is that of sin(πr) / √π.
INLINE Floats snake(Floats x) {
    Floats r = fraction(x), s = r * r;
    Floats sine = r * ((((0.0463459f * s - 0.3380992f) * s + 1.4387760f) * s - 2.9155697f) * s + 1.7724539f);
    return x + sine * sine;
}
