// Depthwise convolution in one or two dimensions, with the steps after it. A lane takes four channels, and a
// warp one output at a time.
#include "calls.cuh"

namespace {

constexpr int CHANNELS = 4 * WARP, WARPS = 8, OUTPUTS = 64;  // of a block

struct Sizes {
    int channels, inputs, across, down, taps_across, taps_down, stride, dilation, outputs_across, outputs;
};

__global__ void depthwise(Rows y, Rows x, Rows taps, int64_t channel_step, Rows scale, Rows shift,
                          Activation activation, float slope, Sizes n) {
    extern __shared__ float4 weights[];  // for each tap, each lane's
    const int lane = threadIdx.x, channel = min(blockIdx.y * CHANNELS + 4 * lane, n.channels - 4);
    const auto four = [&](const float* from, int64_t step) {
        from += channel * step;
        return float4{from[0], from[step], from[2 * step], from[3 * step]};
    };
    for (int tap = threadIdx.y; tap < n.taps_across * n.taps_down; tap += WARPS)
        weights[tap * WARP + lane] =
            four(taps.at<float>(tap % n.taps_across, tap / n.taps_across), channel_step);
    __syncthreads();
    if (channel != int(blockIdx.y * CHANNELS + 4 * lane)) return;
    const float4 gain = scale.data ? four(scale.at<float>(), 1) : float4{1, 1, 1, 1};
    const float4 bias = shift.data ? four(shift.at<float>(), 1) : float4{};

    const int end = min(int(blockIdx.x + 1) * OUTPUTS, n.outputs);
    for (int output = blockIdx.x * OUTPUTS + threadIdx.y; output < end; output += WARPS) {
        const int left = output % n.outputs_across * n.stride - n.taps_across / 2 * n.dilation;
        const int top = output / n.outputs_across * n.stride - n.taps_down / 2 * n.dilation;
        float4 sum{};
        for (int j = 0, row = top; j < n.taps_down; ++j, row += n.dilation) {
#pragma unroll 3
            for (int i = 0; i < n.taps_across; ++i) {
                const int column = left + i * n.dilation;
                if (row < 0 || row >= n.down || column < 0 || column >= n.across) continue;
                const float* from = x.at<float>(column, row);
                const float4 in = n.inputs == 1 ? float4{*from, *from, *from, *from}
                                                : *reinterpret_cast<const float4*>(from + channel);
                const float4 by = weights[(j * n.taps_across + i) * WARP + lane];
                sum = {sum.x + in.x * by.x, sum.y + in.y * by.y, sum.z + in.z * by.z, sum.w + in.w * by.w};
            }
        }
        const auto then = [&](float v, float times, float plus) {
            return activate(activation, v * times + plus, slope);
        };
        *reinterpret_cast<float4*>(y.at<float>() + int64_t(output) * n.channels + channel) = {
            then(sum.x, gain.x, bias.x), then(sum.y, gain.y, bias.y), then(sum.z, gain.z, bias.z),
            then(sum.w, gain.w, bias.w)};
    }
}

}  // namespace

SAYSO_EXPORT const char* sayso_depthwise(const ChannelsCall* call, cudaStream_t stream) {
    const int across = (call->across + call->stride - 1) / call->stride;
    const int outputs = across * ((call->down + call->stride - 1) / call->stride);
    const Sizes sizes{call->channels,  call->inputs, call->across,   call->down, call->taps_across,
                      call->taps_down, call->stride, call->dilation, across,     outputs};
    const dim3 blocks((outputs + OUTPUTS - 1) / OUTPUTS, (call->channels + CHANNELS - 1) / CHANNELS);
    depthwise<<<blocks, dim3(WARP, WARPS), call->taps_across * call->taps_down * CHANNELS * sizeof(float),
                stream>>>(call->y, call->x, call->taps, call->channel_step, call->then.scale,
                          call->then.shift, call->then.activation, call->then.slope, sizes);
    return launch_fault();
}
