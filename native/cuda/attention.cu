// An encoder's attention, for heads of 64, in F16 on the tensor cores. Scores never leave the registers:
// the keys go by in tiles, under a running softmax (Dao, 2023).
#include "tiles.cuh"

namespace {

constexpr int WIDTH = 64, STRIPS = 2;  // of a head, and of a warp
constexpr int QUERIES = WARPS * STRIPS * 16;

__global__ __launch_bounds__(WARPS* WARP) void attention(Rows y, Rows x, Rows keys, Rows values, int queries,
                                                         int length, float scale) {
    __shared__ __align__(16) Tile<WIDTH> key_tiles[2], value_tiles[2];
    const int lane = threadIdx.x % WARP, pair = lane % 4 * 2;
    const int first = blockIdx.x * QUERIES + threadIdx.x / WARP * STRIPS * 16 + lane / 4;
    fetch(key_tiles[0], keys, 0, length);
    fetch(value_tiles[0], values, 0, length);
    __pipeline_commit();

    unsigned asking[STRIPS][WIDTH / 16][4];
    float mixed[STRIPS][WIDTH / 8][4] = {}, largest[STRIPS][2], total[STRIPS][2] = {};
#pragma unroll
    for (int s = 0; s < STRIPS; ++s) {
        largest[s][0] = largest[s][1] = -INFINITY;
#pragma unroll
        for (int i = 0; i < WIDTH / 4; ++i) {
            const half* row =
                x.at<half>(min(first + 16 * s + i % 2 * 8, queries - 1), blockIdx.y, blockIdx.z);
            asking[s][i / 4][i % 4] = *reinterpret_cast<const unsigned*>(row + i / 2 * 8 + pair);
        }
    }

    for (int start = 0, now = 0; start < length; start += KEYS, now ^= 1) {
        __pipeline_wait_prior(0);
        __syncthreads();
        if (start + KEYS < length) {
            fetch(key_tiles[now ^ 1], keys, start + KEYS, length);
            fetch(value_tiles[now ^ 1], values, start + KEYS, length);
            __pipeline_commit();
        }
        float scores[STRIPS][KEYS / 8][4] = {};
        unsigned b[4];
#pragma unroll
        for (int k = 0; k < KEYS / 8; ++k) {
#pragma unroll
            for (int d = 0; d < WIDTH / 16; d += 2) {
                load_blocks<false>(b, &key_tiles[now][8 * k + lane % 8][16 * d + lane / 8 * 8]);
                for (int s = 0; s < STRIPS; ++s) {
                    multiply_add(scores[s][k], asking[s][d], b[0], b[1]);
                    multiply_add(scores[s][k], asking[s][d + 1], b[2], b[3]);
                }
            }
        }
        if (start + KEYS > length) {
#pragma unroll
            for (int i = 0; i < KEYS / 2; ++i)
                if (start + i / 4 * 8 + pair + i % 2 >= length)
                    for (auto& strip : scores) strip[i / 4][i % 4] = -INFINITY;
        }
#pragma unroll
        for (int s = 0; s < STRIPS; ++s) soften(scores[s], mixed[s], largest[s], total[s], scale);
#pragma unroll
        for (int k = 0; k < KEYS / 8; k += 2) {
            unsigned weights[STRIPS][4];
            for (int s = 0; s < STRIPS; ++s) as_weights(weights[s], scores[s], k);
#pragma unroll
            for (int d = 0; d < WIDTH / 8; d += 2) {
                load_blocks<true>(b, &value_tiles[now][8 * k + lane % 16][8 * d + lane / 16 * 8]);
                for (int s = 0; s < STRIPS; ++s) {
                    multiply_add(mixed[s][d], weights[s], b[0], b[1]);
                    multiply_add(mixed[s][d + 1], weights[s], b[2], b[3]);
                }
            }
        }
    }

#pragma unroll
    for (int s = 0; s < STRIPS; ++s) store_strip(y, mixed[s], total[s], first + 16 * s, queries);
}

}  // namespace

SAYSO_EXPORT const char* sayso_attention(const AttendCall* call, cudaStream_t stream) {
    const dim3 blocks((call->queries + QUERIES - 1) / QUERIES, call->heads, call->batch);
    attention<<<blocks, WARPS * WARP, 0, stream>>>(call->y, call->x, call->keys, call->values, call->queries,
                                                   call->length, call->scale * M_LOG2E);
    return launch_fault();
}
