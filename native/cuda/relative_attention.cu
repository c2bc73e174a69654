// Transformer-XL's attention, in tiles as in attention.cu. A warp has 16 queries. With a tile of keys they
// have 79 offsets between them, whose scores it skews through shared memory onto those of the keys.
#include "tiles.cuh"

namespace {

constexpr int QUERIES = WARPS * 16, SPAN = KEYS + 16;
static_assert(QUERIES == KEYS, "a block's offsets are taken to fill two tiles");

template <int WIDTH>
struct Shared {
    Tile<WIDTH> keys, values, offsets[2];  // the next keys need the later of these, and one more
    float by_offset[WARPS][16][SPAN + 8];
    float hidden[KEYS];  // added to the scores
};

struct Operands {
    Rows y, x, keys, values, offsets, key_bias, offset_bias, present;
};

// Of a strip with the eight rows from `first`.
template <int STEPS, int PITCH>
__device__ void add_scores(float (&sums)[4], const unsigned (&asking)[STEPS][4],
                           const half (&tile)[KEYS][PITCH], int first) {
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int d = 0; d < STEPS; d += 2) {
        unsigned b[4];
        load_blocks<false>(b, &tile[first + lane % 8][16 * d + lane / 8 * 8]);
        multiply_add(sums, asking[d], b[0], b[1]);
        multiply_add(sums, asking[d + 1], b[2], b[3]);
    }
}

template <int WIDTH>
__global__ __launch_bounds__(WARPS* WARP) void relative_attention(Operands given, int length, float scale) {
    extern __shared__ __align__(16) char memory[];
    Shared<WIDTH>& shared = *reinterpret_cast<Shared<WIDTH>*>(memory);
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, pair = lane % 4 * 2;
    const int first = blockIdx.x * QUERIES + warp * 16 + lane / 4;
    const int lowest =
        length - int(blockIdx.x + 1) * QUERIES;  // the offsets' row for the last query and key 0
    fetch(shared.offsets[0], given.offsets, lowest, 2 * length);

    unsigned for_keys[WIDTH / 16][4], for_offsets[WIDTH / 16][4];
#pragma unroll
    for (int i = 0; i < WIDTH / 4; ++i) {
        const int column = i / 2 * 8 + pair;
        const half* row = given.x.at<half>(min(first + i % 2 * 8, length - 1), blockIdx.y, blockIdx.z);
        const float2 query = __half22float2(*reinterpret_cast<const half2*>(row + column));
        const float* u = given.key_bias.at<float>(blockIdx.y) + column;
        const float* v = given.offset_bias.at<float>(blockIdx.y) + column;
        for_keys[i / 4][i % 4] = as_halves(query.x + u[0], query.y + u[1]);
        for_offsets[i / 4][i % 4] = as_halves(query.x + v[0], query.y + v[1]);
    }

    float mixed[WIDTH / 8][4] = {}, largest[2] = {-3e38f, -3e38f}, total[2] = {};
    for (int start = 0, now = 0; start < length; start += KEYS, now ^= 1) {
        __syncthreads();
        fetch(shared.keys, given.keys, start, length);
        fetch(shared.values, given.values, start, length);
        fetch(shared.offsets[now ^ 1], given.offsets, lowest + start + KEYS, 2 * length);
        __pipeline_commit();
        if (const int key = start + threadIdx.x; threadIdx.x < KEYS)
            shared.hidden[threadIdx.x] =
                key < length && *given.present.at<float>(key, blockIdx.z) ? 0 : -INFINITY;
        __pipeline_wait_prior(0);
        __syncthreads();

        auto& by_offset = shared.by_offset[warp];
#pragma unroll
        for (int k = 0; k < SPAN; k += 8) {
            const int row = QUERIES - 16 * (warp + 1) + k;
            float sums[4] = {};
            add_scores(sums, for_offsets, shared.offsets[now ^ (row / KEYS)], row % KEYS);
            for (int i = 0; i < 4; ++i) by_offset[lane / 4 + i / 2 * 8][k + pair + i % 2] = sums[i];
        }
        __syncwarp();
        float scores[KEYS / 8][4];
#pragma unroll
        for (int k = 0; k < KEYS / 8; ++k) {
            for (int i = 0; i < 4; ++i) {
                const int query = lane / 4 + i / 2 * 8, key = 8 * k + pair + i % 2;
                scores[k][i] = by_offset[query][15 - query + key];
            }
            add_scores(scores[k], for_keys, shared.keys, 8 * k);
            for (int i = 0; i < 4; ++i) scores[k][i] += shared.hidden[8 * k + pair + i % 2];
        }
        soften(scores, mixed, largest, total, scale);
#pragma unroll
        for (int k = 0; k < KEYS / 8; k += 2) {
            unsigned weights[4], b[4];
            as_weights(weights, scores, k);
#pragma unroll
            for (int d = 0; d < WIDTH / 8; d += 2) {
                load_blocks<true>(b, &shared.values[8 * k + lane % 16][8 * d + lane / 16 * 8]);
                multiply_add(mixed[d], weights, b[0], b[1]);
                multiply_add(mixed[d + 1], weights, b[2], b[3]);
            }
        }
    }
    store_strip(given.y, mixed, total, first, length);
}

template <int WIDTH>
void launch(const RelativeCall& call, cudaStream_t stream) {
    const AttendCall& plain = call.attention;
    const Operands given{call.y,       plain.x,       plain.keys,       plain.values,
                         call.offsets, call.key_bias, call.offset_bias, call.present};
    const dim3 blocks((plain.length + QUERIES - 1) / QUERIES, plain.heads, plain.batch);
    constexpr int bytes = sizeof(Shared<WIDTH>);
    cudaFuncSetAttribute(relative_attention<WIDTH>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
    relative_attention<WIDTH>
        <<<blocks, WARPS * WARP, bytes, stream>>>(given, plain.length, plain.scale * M_LOG2E);
}

}  // namespace

SAYSO_EXPORT const char* sayso_relative_attention(const RelativeCall* call, cudaStream_t stream) {
    (call->attention.width == 64 ? launch<64> : launch<128>)(*call, stream);
    return launch_fault();
}
