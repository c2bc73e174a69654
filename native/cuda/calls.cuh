// What Python tells a CUDA kernel. engine/kernels/cuda/structures.py declares the same, field for field.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "../calls.h"

#define SAYSO_EXPORT extern "C" __attribute__((visibility("default")))

// The elementwise steps `before`, then a gain and residuals. The width is a multiple of 8.
struct StepsCall {
    View y, x;
    Prologue before;
    View residuals[2];
    float gain;
    int32_t width, length, x_is_half, y_is_half;
};

// A matrix in Q8_0 or BF16, as F16.
struct WidenCall {
    View y, x;
    int64_t count;
    int32_t is_q8;
};

// Both operands are F16.
struct MultiplyCall {
    View y, x, matrix;
    int32_t inputs, outputs, length, y_is_half;
};

// For each row of a mask: how many keys it shows, and then which.
struct VisibleCall {
    View y, mask;
    int32_t length, queries;
};

struct AttendCall {
    View y, x, keys, values, mask, visible;
    int32_t width, queries, length, heads, key_heads, batch;
    float scale;
};

// `attention` has the queries, keys and values, which are F16 as the `offsets` are. There are twice as many
// of those. The biases are [width, heads], and `present` is [1, length, batch].
struct RelativeCall {
    View y, offsets, key_bias, offset_bias, present;
    AttendCall attention;
};

// As a DepthwiseCall, for channels in fours. `then` has only a scale, a shift and an activation.
struct ChannelsCall {
    View y, x, taps;
    Prologue then;
    int64_t channel_step;
    int32_t channels, inputs, across, down, taps_across, taps_down, stride, dilation;
};

// A decoder's block. The matrices are Q8_0, and the vectors F32; those of heads and branches may be absent.
struct BlockCall {
    View y, x, positions, rows, seen;
    View query, key, value, output, gate, up, down;
    View attention_norm, query_norm, key_norm, attention_scale, feed_forward_norm, feed_forward_scale;
    View normed, sums, widened;  // room to work in, as are the attention's `x` and `y`
    AttendCall attention;
    int32_t width, inner, adjacent;
    float epsilon, base, gain;
};

// `x` has both directions' gates at each position, in ONNX's order. The recurrent matrices are F16, and a
// sequence is where its row of `shares` is above zero. The width is a multiple of 64, up to 512.
struct BiLstmCall {
    View y, x, matrices, shares;
    int32_t width, length, sequences;
};

// A view with its address, as a kernel takes it.
struct Rows {
    char* data;
    int64_t strides[3];

    Rows(const View& view)
        : data(view.at<char>()), strides{view.strides[0], view.strides[1], view.strides[2]} {}

    template <class T>
    __device__ T* at(int64_t row = 0, int64_t plane = 0, int64_t batch = 0) const {
        return reinterpret_cast<T*>(data + row * strides[0] + plane * strides[1] + batch * strides[2]);
    }
};

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = ~0u;

// Neighbouring elements, which a thread moves with the widest loads and stores.
struct Eight {
    float at[8];

    __device__ static Eight load(const float* from) {
        const float4 a = reinterpret_cast<const float4*>(from)[0],
                     b = reinterpret_cast<const float4*>(from)[1];
        return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    }

    __device__ static Eight load(const half* from) { return of(*reinterpret_cast<const uint4*>(from)); }

    __device__ static Eight of(uint4 halves) {
        const half2* pairs = reinterpret_cast<const half2*>(&halves);
        const float2 a = __half22float2(pairs[0]), b = __half22float2(pairs[1]);
        const float2 c = __half22float2(pairs[2]), d = __half22float2(pairs[3]);
        return {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
    }

    __device__ void store(float* to) const {
        reinterpret_cast<float4*>(to)[0] = {at[0], at[1], at[2], at[3]};
        reinterpret_cast<float4*>(to)[1] = {at[4], at[5], at[6], at[7]};
    }

    __device__ void store(half* to) const {
        uint4 halves;
        for (int i = 0; i < 4; ++i)
            reinterpret_cast<half2*>(&halves)[i] = __floats2half2_rn(at[2 * i], at[2 * i + 1]);
        *reinterpret_cast<uint4*>(to) = halves;
    }
};

__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

__device__ inline float activate(Activation activation, float x, float slope) {
    switch (activation) {
        case Activation::LEAKY_RELU: return x > 0 ? x : x * slope;
        case Activation::GELU: return x * sigmoid(x * (1.5957691f + 0.0713548f * x * x));  // by tanh
        case Activation::SILU: return x * sigmoid(x);
        default: return x;
    }
}

// Over each run of so many neighbouring lanes.
template <int LANES>
__device__ float sum_of_lanes(float value) {
    for (int apart = LANES / 2; apart; apart /= 2) value += __shfl_xor_sync(ALL_LANES, value, apart);
    return value;
}

// Each kernel's entry returns why it could not be launched, or null.
inline const char* launch_fault() {
    const cudaError_t error = cudaGetLastError();
    return error ? cudaGetErrorString(error) : nullptr;
}
