// The two number formats that products are computed in, on each instruction set.
//
// Either way, one step multiplies DEPTH adjacent inputs of a row, repeated in every lane, with DEPTH weights
// of a different output in each lane, and adds them to that lane's sum.
//
// Fine is 16-bit fixed point, which x86 multiplies twice as fast as F32 and no slower than BF16, with F16's
// accuracy. Its operands are scaled by their Euclidean lengths, so by Cauchy and Schwarz no sum overflows.
// Coarse has 8-bit weights, scaled by the largest in each block of inputs.
#pragma once

#include "simd.h"

template <class W, class I, int depth, bool coarse, int input_offset = 0>
struct Format {
    using Weight = W;
    using Input = I;
    using Sums = Ints;
    static constexpr int DEPTH = depth, INPUT_OFFSET = input_offset;
    static constexpr bool COARSE = coarse;

    static INLINE Ints weights(const Weight* from) { return read<Ints>(from); }
    static INLINE Ints inputs(const Input* from) { return read<int32_t>(from) + Ints{}; }
};

// Rounds to T. An unsigned T is offset by half of its range.
template <class T>
INLINE void narrow(T* to, Floats x) {
    Ints whole = nearest(x) + (T(-1) > 0 ? 128 : 0);
#if defined(__AVX512F__)
    write(to, __builtin_convertvector(whole, Vector<T>));
#elif defined(__AVX2__)
    __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128(__m256i(whole)), _mm256_extracti128_si256(__m256i(whole), 1));
    sizeof(T) == 2 ? write(to, shorts) : write(to, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
#else
    write(to, __builtin_convertvector(whole, Vector<T>));
#endif
}

#if defined(__AVX512F__)

// These are in assembly because GCC copies the sums between registers around each intrinsic.
struct Fine : Format<int16_t, int16_t, 2, false> {
    static INLINE void add(Ints& sums, Ints x, Ints w) {
        asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
    }
};

struct Coarse : Format<int8_t, uint8_t, 4, true, 128> {
    static INLINE void add(Ints& sums, Ints x, Ints w) {
        asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
    }
};

#elif defined(__AVX2__)

struct Fine : Format<int16_t, int16_t, 2, false> {
    static INLINE void add(Ints& sums, Ints x, Ints w) {
        sums += Ints(_mm256_madd_epi16(__m256i(x), __m256i(w)));
        PIN(sums);  // or GCC gathers the products first, and runs out of registers
    }
};

// AVX2's product of bytes saturates, and is no faster. So the weights are widened as they are read.
struct Coarse : Format<int8_t, int16_t, 2, true> {
    static INLINE Ints weights(const int8_t* from) { return Ints(_mm256_cvtepi8_epi16(read<__m128i>(from))); }
    static INLINE void add(Ints& sums, Ints x, Ints w) { Fine::add(sums, x, w); }
};

#else

// NEON multiplies 16-bit integers no faster than floats, so here the same scaled values are floats.
struct Fine : Format<__fp16, float, 1, false> {
    using Sums = Floats;
    static INLINE Floats weights(const __fp16* from) { return vcvt_f32_f16(vld1_f16(from)); }
    static INLINE Floats inputs(const float* from) { return splat(*from); }
    static INLINE void add(Floats& sums, Floats x, Floats w) { sums = vfmaq_f32(sums, x, w); }
};

struct Coarse : Format<int8_t, int8_t, 4, true> {
    static INLINE void add(Ints& sums, Ints x, Ints w) { sums = vdotq_s32(sums, int8x16_t(x), int8x16_t(w)); }
};

INLINE void narrow(float* to, Floats x) { write(to, x); }
INLINE void narrow(__fp16* to, Floats x) { vst1_f16(to, vcvt_f16_f32(x)); }

#endif

// The Euclidean length to which Fine scales. Inputs that span several taps may together have twice this.
constexpr float FINE_LENGTH = 32000;
constexpr float TINY = 1e-30f;  // keeps the scale of zeros finite

// These take a whole number of vectors.

INLINE Floats squares(const float* x, int count) {
    Floats total{};
    for (int i = 0; i < count; i += LANES) total += load(x + i) * load(x + i);
    return total;
}

template <class T>
INLINE void encode(const float* x, int count, float scale, T* to) {
    const float gain = 1 / scale;
    for (int i = 0; i < count; i += LANES) narrow(to + i, load(x + i) * gain);
}

// Encodes one block of inputs or weights. Returns what a unit stands for, or NaN if a value is not finite.
template <class F, class T>
INLINE float encode_block(const float* x, int count, T* to) {
    float scale;
    if constexpr (F::COARSE) {
        Floats peak{}, poison{};
        for (int i = 0; i < count; i += LANES) {
            peak = maximum(peak, Floats(Ints(load(x + i)) & INT32_MAX));
            poison += load(x + i) * 0;
        }
        scale = (largest(peak) + sum(poison)) / (sizeof(T) == 1 ? 127 : 32767) + TINY;
    } else {
        scale = std::sqrt(sum(squares(x, count)) + TINY) / FINE_LENGTH;
    }
    encode(x, count, scale, to);
    return scale;
}
