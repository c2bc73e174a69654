// The elementwise steps on either side of a product, in one pass over memory. A warp takes a row.
#include "calls.cuh"

namespace {

constexpr int ROWS_IN_BLOCK = 4;

struct Steps {
    Rows y, x, scale, shift, present, residuals[2];
    float epsilon, gain, slope, last_gain;
    Activation activation;
    int width, length;
};

template <class In, class Out>
__global__ void steps(Steps s) {
    const int row = blockIdx.x * ROWS_IN_BLOCK + threadIdx.y, first = threadIdx.x * 8;
    if (row >= s.length) return;
    const In* x = s.x.at<In>(row);

    float mean = 0, gain = s.gain;
    if (s.epsilon) {
        float squares = 0;
        for (int column = first; column < s.width; column += WARP * 8)
            for (float each : Eight::load(x + column).at) mean += each;
        mean = sum_of_lanes<WARP>(mean) / s.width;
        for (int column = first; column < s.width; column += WARP * 8)
            for (float each : Eight::load(x + column).at) squares += (each - mean) * (each - mean);
        gain *= rsqrtf(sum_of_lanes<WARP>(squares) / s.width + s.epsilon);
    }
    const float last_gain = s.last_gain * (s.present.data ? *s.present.at<float>(row) : 1);

    for (int column = first; column < s.width; column += WARP * 8) {
        Eight v = Eight::load(x + column);
        const auto with = [&](const auto* others, auto combine) {
            const Eight other = Eight::load(others + column);
            for (int i = 0; i < 8; ++i) v.at[i] = combine(v.at[i], other.at[i]);
        };
        const auto add = [](float a, float b) { return a + b; };
        for (float& each : v.at) each = (each - mean) * gain;
        if (s.scale.data) with(s.scale.at<float>(), [](float a, float b) { return a * b; });
        if (s.shift.data) with(s.shift.at<float>(), add);
        if (s.activation == Activation::GLU)
            with(x + s.width, [](float a, float b) { return a * sigmoid(b); });
        for (float& each : v.at) each = activate(s.activation, each, s.slope) * last_gain;
        for (const Rows& residual : s.residuals)
            if (residual.data) with(residual.at<float>(row), add);
        v.store(s.y.at<Out>(row) + column);
    }
}

}  // namespace

SAYSO_EXPORT const char* sayso_steps(const StepsCall* call, cudaStream_t stream) {
    const Prologue& before = call->before;
    const Steps given{call->y,        call->x,           before.scale,
                      before.shift,   before.present,    {call->residuals[0], call->residuals[1]},
                      before.epsilon, before.gain,       before.slope,
                      call->gain,     before.activation, call->width,
                      call->length};
    const auto kernel = call->x_is_half ? (call->y_is_half ? steps<half, half> : steps<half, float>)
                                        : (call->y_is_half ? steps<float, half> : steps<float, float>);
    kernel<<<(call->length + ROWS_IN_BLOCK - 1) / ROWS_IN_BLOCK, dim3(WARP, ROWS_IN_BLOCK), 0, stream>>>(
        given);
    return launch_fault();
}
