// The parts of an attention that takes its keys in tiles, in F16 on the tensor cores. A block has one head of
// one sequence, and a strip is 16 of its queries.
//
// In the fragments of a 16 x 8 result, a lane has columns 2 * (lane % 4) and the next, of row lane / 4 and of
// the row 8 below.
#pragma once

#include <cuda_pipeline.h>

#include "calls.cuh"

constexpr int KEYS = 64, WARPS = 4;  // in a tile, and in a block

// The spare columns put eight rows into different banks.
template <int WIDTH>
using Tile = half[KEYS][WIDTH + 8];

__device__ inline void multiply_add(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Four 8 x 8 blocks. Each lane names one of their rows.
template <bool TRANSPOSED>
__device__ void load_blocks(unsigned (&to)[4], const half* row) {
    const unsigned address = __cvta_generic_to_shared(row);
    if constexpr (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address));
}

__device__ inline unsigned as_halves(float a, float b) {
    const half2 pair = __floats2half2_rn(a, b);
    return *reinterpret_cast<const unsigned*>(&pair);
}

// Begins the copy. Rows past either end repeat the nearest.
template <int PITCH>
__device__ void fetch(half (&tile)[KEYS][PITCH], const Rows& from, int start, int length) {
    constexpr int PIECES = PITCH / 8 - 1;  // of a row
#pragma unroll
    for (int i = 0; i < KEYS * PIECES; i += WARPS * WARP) {
        const int row = (i + threadIdx.x) / PIECES, column = threadIdx.x % PIECES * 8;
        const half* source = from.at<half>(max(0, min(start + row, length - 1)), blockIdx.y, blockIdx.z);
        __pipeline_memcpy_async(&tile[row][column], source + column, 16);
    }
}

// Turns a strip's scores into weights, and brings its earlier sums to the new largest score.
template <int BLOCKS>
__device__ void soften(float (&scores)[KEYS / 8][4], float (&mixed)[BLOCKS][4], float (&largest)[2],
                       float (&total)[2], float scale) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
        float most = largest[row];
        for (auto& each : scores) most = fmaxf(most, fmaxf(each[2 * row], each[2 * row + 1]));
        for (int apart : {1, 2}) most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, apart));
        const float fading = exp2f((largest[row] - most) * scale);
        largest[row] = most;
        total[row] *= fading;
        for (int i : {2 * row, 2 * row + 1}) {
            for (auto& each : scores) total[row] += each[i] = exp2f(each[i] * scale - most * scale);
            for (auto& each : mixed) each[i] *= fading;
        }
    }
}

// The weights of 16 keys, from block `k` on, as the left operand of a product.
__device__ inline void as_weights(unsigned (&weights)[4], const float (&scores)[KEYS / 8][4], int k) {
    for (int i = 0; i < 4; ++i)
        weights[i] = as_halves(scores[k + i / 2][i % 2 * 2], scores[k + i / 2][i % 2 * 2 + 1]);
}

// `first` is the lane's first query. One that saw no key gets zeros.
template <int BLOCKS>
__device__ void store_strip(const Rows& y, const float (&mixed)[BLOCKS][4], const float (&total)[2],
                            int first, int queries) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
        const float sum = sum_of_lanes<4>(total[row]), share = sum ? 1 / sum : 0;
        if (first + 8 * row >= queries) continue;
        half* start = y.at<half>(blockIdx.y, first + 8 * row, blockIdx.z);
        unsigned* out = reinterpret_cast<unsigned*>(start) + threadIdx.x % 4;
#pragma unroll
        for (int d = 0; d < BLOCKS; ++d)
            out[4 * d] = as_halves(mixed[d][2 * row] * share, mixed[d][2 * row + 1] * share);
    }
}
