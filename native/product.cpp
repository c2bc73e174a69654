// Direct convolution, of which a linear map is the case of one tap.
//
// A piece of work is a band of steps through one panel. A thread encodes a band when it first needs it, and
// the band then stays in its cache while the panels pass.

#include "packing.h"
#include "rows.h"
#include "threads.h"

namespace {

constexpr int BAND_BYTES = 320 << 10, LONGEST_BAND = 384, CACHED_BYTES = 300 << 10;

template <class F>
void convolve(const ProductCall& call, int thread, int threads) {
    using Input = typename F::Input;
    const Packed<F> matrix(call.matrix);
    const int pitch = matrix.pitch(), span = (matrix.taps - 1) * call.dilation + 1;
    const bool is_linear = matrix.taps == 1;
    const int row_bytes =
        pitch * (is_linear ? sizeof(Input) : call.stride * (sizeof(Input) + sizeof(float) / 2));
    const int longest = std::clamp(BAND_BYTES / row_bytes, 4 * ROW_STEP, LONGEST_BAND);
    const int band = round_up(divide_up(call.steps, divide_up(call.steps, longest)), ROW_STEP / 2);
    const int most_rows = is_linear ? band : (band - 1) * call.stride + span;
    const int group = divide_up(4096, matrix.depth);  // rows of a linear map that are prepared together
    const float* balance = matrix.balance();
    const bool is_ready = is_linear && !balance && call.before.is_empty() &&
                          call.matrix.inputs == matrix.depth && call.stride == 1 && !call.padding &&
                          call.steps == call.length;  // x needs no copy

    Scratch scratch;
    float* floats = scratch.take<float>(size_t(is_linear ? group : most_rows) * matrix.depth);
    Input* encoded = scratch.take<Input>(size_t(most_rows) * pitch);
    float* scales = scratch.take<float>(band * matrix.blocks);
    const Inputs<F> inputs{encoded, scales, is_linear ? pitch : pitch * call.stride, pitch * call.dilation};

    auto encode_band = [&](int first, int steps) {
        const int start = first * call.stride - call.padding;
        if (is_ready) {
            for (int r = 0; r < steps; r++)
                matrix.encode_row(call.x.at(first + r), encoded + r * pitch, scales + r * matrix.blocks);
        } else if (is_linear) {
            for (int r = 0; r < steps; r++) {
                if (r % group == 0) {
                    prepare_steps(call, balance, start + r * call.stride, call.stride,
                                  std::min(group, steps - r), matrix.depth, floats);
                }
                matrix.encode_row(floats + r % group * matrix.depth, encoded + r * pitch,
                                  scales + r * matrix.blocks);
            }
        } else {
            const int rows = (steps - 1) * call.stride + span;
            prepare_steps(call, balance, start, 1, rows, matrix.depth, floats);
            std::fill_n(scales, steps, matrix.encode_together(floats, rows, encoded));
        }
    };

    int held = -1;
    const int pieces = divide_up(call.steps, band) * matrix.count;
    const bool is_last = share_out(*call.tally, thread, threads, pieces, [&](int piece) {
        const int first = piece / matrix.count * band, steps = std::min(band, call.steps - first);
        if (held != first) encode_band(held = first, steps);
        const int index = piece % matrix.count;
        const char* panel = matrix.panel(index);
        Lookahead ahead =
            matrix.fetching(panel + (index + 1 < matrix.count ? 1 : -index) * matrix.bytes, steps);
        if (matrix.size() < CACHED_BYTES) {  // the weights stay in the cache, so fetch the next band
            const int64_t bytes = call.x.strides[0] * call.stride / matrix.count;
            const int next = (first + band) * call.stride + span - 1 - call.padding;
            ahead = {call.x.at<char>(next) + index * steps * bytes, bytes};
        }
        alignas(64) float sums[ROW_STEP * MOST_COLUMNS];
        for (int row = 0; row < steps; row += ROW_STEP) {
            const int rows = std::min(ROW_STEP, steps - row);
            expect_finish(call, matrix.columns, index * matrix.columns, first + row, 1, rows);
            matrix.multiply(inputs, row, rows, panel, sums, matrix.columns, ahead);
            finish(call, sums, matrix.columns, index * matrix.columns, first + row, 1, rows);
        }
    });
    if (is_last) matrix.release_stored();
}

}  // namespace

KERNEL(product, ProductCall) {
    (call.matrix.coarse ? convolve<Coarse> : convolve<Fine>)(call, thread, threads);
}

EXPORT size_t sayso_packed_bytes(const Matrix& matrix) {
    return matrix.coarse ? Packed<Coarse>(matrix).size() : Packed<Fine>(matrix).size();
}
