// A bidirectional LSTM over sequences that lie end to end. A block takes one direction of one sequence
// through all of its steps, and reads the recurrent matrix from the second-level cache for each.
#include "calls.cuh"

namespace {

constexpr int THREADS = 1024, ROW_LANES = 8;  // so many neighbouring lanes share a row of the matrix
constexpr int MOST_WIDTH = 512;

__device__ float squashed(float x) { return 2 * sigmoid(2 * x) - 1; }  // tanhf is too coarse in fast math

__global__ __launch_bounds__(THREADS) void bilstm(Rows y, Rows x, const half* matrices, Rows shares,
                                                  int width, int length) {
    __shared__ __align__(16) float hidden[MOST_WIDTH];
    __shared__ float sums[4 * MOST_WIDTH];
    __shared__ int first, end;
    const int unit = threadIdx.x, backward = blockIdx.y;
    if (!unit) first = length, end = 0;
    if (unit < width) hidden[unit] = 0;
    __syncthreads();
    for (int position = unit; position < length; position += THREADS)
        if (shares.at<float>(0, blockIdx.x)[position] > 0)
            atomicMin(&first, position), atomicMax(&end, position + 1);
    __syncthreads();

    const half* matrix = matrices + backward * 4 * width * width;
    float cell = 0;
    for (int step = 0; step < end - first; ++step) {
        const int position = backward ? end - 1 - step : first + step;
        float gates[4] = {};
        if (unit < width)
            for (int i = 0; i < 4; ++i) gates[i] = x.at<float>(position)[(4 * backward + i) * width + unit];
        for (int row = unit / ROW_LANES; row < 4 * width; row += THREADS / ROW_LANES) {
            float sum = 0;
#pragma unroll 4
            for (int column = unit % ROW_LANES * 8; column < width; column += ROW_LANES * 8) {
                const Eight weights = Eight::load(matrix + row * width + column),
                            state = Eight::load(hidden + column);
                for (int i = 0; i < 8; ++i) sum += weights.at[i] * state.at[i];
            }
            sum = sum_of_lanes<ROW_LANES>(sum);
            if (unit % ROW_LANES == 0) sums[row] = sum;
        }
        __syncthreads();
        if (unit < width) {
            for (int i = 0; i < 4; ++i) gates[i] += sums[i * width + unit];
            cell = cell * sigmoid(gates[2]) + squashed(gates[3]) * sigmoid(gates[0]);
            y.at<float>(position)[backward * width + unit] = hidden[unit] =
                squashed(cell) * sigmoid(gates[1]);
        }
        __syncthreads();
    }
}

}  // namespace

SAYSO_EXPORT const char* sayso_bilstm(const BiLstmCall* call, cudaStream_t stream) {
    cudaMemsetAsync(call->y.at<char>(), 0, sizeof(float) * 2 * call->width * call->length,
                    stream);  // the gaps
    bilstm<<<dim3(call->sequences, 2), THREADS, 0, stream>>>(call->y, call->x, call->matrices.at<half>(),
                                                             call->shares, call->width, call->length);
    return launch_fault();
}
