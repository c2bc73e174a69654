// Depthwise convolution in one or two dimensions: each channel has its own centred taps.

#include "rows.h"
#include "simd.h"
#include "threads.h"

namespace {

constexpr int RUN = 16;  // outputs in a piece of work

struct Term {
    const float *input, *taps;
};

}  // namespace

KERNEL(depthwise, DepthwiseCall) {
    const int channels = call.channels, depth = round_up(channels, LANES),
              count = call.taps_across * call.taps_down;
    const int across = divide_up(call.across, call.stride),
              outputs = across * divide_up(call.down, call.stride);
    Scratch scratch;
    const Rows<float> taps{scratch.take<float>(count * depth), depth};
    Term* terms = scratch.take<Term>(count);
    for (int tap = 0; tap < count; tap++) {
        const float* stored = call.taps.at(tap % call.taps_across, tap / call.taps_across);
        for (int i = 0; i < depth; i++) taps[tap][i] = i < channels ? stored[i * call.channel_step] : 0;
    }

    auto convolve = [&](int output, float* y) {
        const int left = output % across * call.stride - call.taps_across / 2 * call.dilation;
        const int top = output / across * call.stride - call.taps_down / 2 * call.dilation;
        Term* end = terms;
        for (int j = 0, row = top; j < call.taps_down; j++, row += call.dilation) {
            for (int i = 0, column = left; i < call.taps_across; i++, column += call.dilation) {
                if (0 <= row && row < call.down && 0 <= column && column < call.across)
                    *end++ = {call.x.at(column, row), taps[j * call.taps_across + i]};
            }
        }
        const bool is_shared = call.inputs < channels;
        int i = 0;
        for (; i + 4 * LANES <= channels; i += 4 * LANES) {
            Floats totals[4] = {};
            for (const Term* term = terms; term < end; term++) {
                UNROLL for (int v = 0; v < 4; v++) {
                    const Floats input = is_shared ? splat(*term->input) : load(term->input + i + v * LANES);
                    totals[v] += input * load(term->taps + i + v * LANES);
                }
            }
            UNROLL for (int v = 0; v < 4; v++) write(y + i + v * LANES, totals[v]);
        }
        for (; i < channels; i += LANES) {
            Floats total{};
            for (const Term* term = terms; term < end; term++)
                total += (is_shared ? splat(*term->input) : load(term->input + i, channels - i)) *
                         load(term->taps + i);
            store(y + i, total, channels - i);
        }
    };

    share_out(*call.tally, thread, threads, divide_up(outputs, RUN), [&](int piece) {
        const int first = piece * RUN, rows = std::min(RUN, outputs - first);
        const Rows<float> y{call.y.at() + int64_t(first) * channels, channels};
        for (int r = 0; r < rows; r++) convolve(first + r, y[r]);
        prepare(call.then, nullptr, {y.data, y.pitch}, {}, rows, channels, y);
    });
}
