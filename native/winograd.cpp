// Convolution by Winograd's method, which layers/winograd.py explains.
//
// Dilation d is d interleaved sequences, or phases. A band of tiles of one phase is evaluated at each point,
// goes through that point's short convolution, and is interpolated back, all within the cache.

#include "packing.h"
#include "rows.h"
#include "threads.h"

namespace {

constexpr int TILE = 4, LONGEST_BAND = 48;

// For each of `count` rows and each output o: y[o] = the sum over inputs i of mix[o][i] * x[i].
template <int INPUTS, int OUTPUTS>
void mix_rows(const float* mix, int count, int width, const float* x, int64_t x_step, int64_t x_pitch,
              float* y, int64_t y_step, int64_t y_pitch) {
    for (int r = 0; r < count; r++, x += x_pitch, y += y_pitch) {
        for (int at = 0; at < width; at += LANES) {
            Floats inputs[INPUTS];
            UNROLL for (int i = 0; i < INPUTS; i++) inputs[i] = load(x + i * x_step + at);
            UNROLL for (int o = 0; o < OUTPUTS; o++) {
                Floats total = inputs[0] * mix[o * INPUTS];
                UNROLL for (int i = 1; i < INPUTS; i++) total += inputs[i] * mix[o * INPUTS + i];
                write(y + o * y_step + at, total);
            }
        }
    }
}

template <int POINTS>
void convolve(const ProductCall& call, int thread, int threads) {
    const Packed<Fine> matrix(call.matrix);
    const int phases = call.dilation, depth = matrix.depth, pitch = matrix.pitch(), columns = matrix.columns;
    const int all_tiles = divide_up(call.steps, TILE * phases);
    const int band = round_up(divide_up(all_tiles, divide_up(all_tiles, LONGEST_BAND)), ROW_STEP / 4);
    const int64_t most = band + matrix.taps - 1;
    // One more vector between the points' rows keeps them out of each other's sets of the cache.
    const int64_t values_step = most * depth + LANES, products_step = band * columns + LANES;

    Scratch scratch;
    float* floats = scratch.take<float>(((most - 1) * TILE + POINTS) * depth);
    float* values = scratch.take<float>(POINTS * values_step);
    auto* encoded = scratch.take<Fine::Input>(POINTS * most * pitch);
    float* products = scratch.take<float>(POINTS * products_step);
    float scales[POINTS][LONGEST_BAND];

    auto encode_band = [&](int first, int tiles) {
        const int count = tiles + matrix.taps - 1;
        prepare_steps(call, matrix.balance(), first - call.padding, phases, (count - 1) * TILE + POINTS,
                      depth, floats);
        mix_rows<POINTS, POINTS>(call.to_points, count, depth, floats, depth, TILE * depth, values,
                                 values_step, depth);
        for (int p = 0; p < POINTS; p++) {
            const float scale =
                matrix.encode_together(values + p * values_step, count, encoded + p * most * pitch);
            std::fill_n(scales[p], tiles, scale);
        }
    };

    int held = -1;
    const int pieces = divide_up(all_tiles, band) * phases * matrix.count;
    const bool is_last = share_out(*call.tally, thread, threads, pieces, [&](int piece) {
        const int index = piece % matrix.count, phase = piece / matrix.count % phases;
        const int first = piece / matrix.count / phases * band * TILE * phases + phase;
        if (first >= call.steps) return;
        const int steps = std::min(band * TILE, divide_up(call.steps - first, phases)),
                  tiles = divide_up(steps, TILE);
        if (held != first) encode_band(held = first, tiles);
        const int next = first - call.padding + (phase + 1 < phases ? 1 : band * TILE * phases - phase);
        for (int p = 0; p < POINTS; p++) {
            const char* panel = matrix.panel(index * POINTS + p);
            const int share = divide_up(steps, POINTS), rows = std::min(share, steps - p * share);
            if (rows > 0)
                expect_finish(call, columns, index * columns, first + p * share * phases, phases, rows);
            const int part = index * POINTS + p, parts = matrix.count * POINTS, length = band * TILE;
            expect_steps(call, next + length * part / parts * phases, phases, divide_up(length, parts));
            const Inputs<Fine> inputs{encoded + p * most * pitch, scales[p], pitch, pitch};
            matrix.multiply(inputs, 0, tiles, panel, products + p * products_step, columns,
                            matrix.fetching(panel + matrix.bytes, tiles));
        }
        alignas(64) float sums[ROW_STEP * MOST_COLUMNS];
        for (int row = 0; row < steps; row += ROW_STEP) {
            const int rows = std::min(ROW_STEP, steps - row);
            mix_rows<POINTS, TILE>(call.from_points, divide_up(rows, TILE), columns,
                                   products + row / TILE * columns, products_step, columns, sums, columns,
                                   TILE * columns);
            finish(call, sums, columns, index * columns, first + row * phases, phases, rows);
        }
    });
    if (is_last) matrix.release_stored();
}

}  // namespace

KERNEL(winograd, ProductCall) {
    const int points = call.matrix.points;
    (points == 6 ? convolve<6> : points == 7 ? convolve<7> : convolve<8>)(call, thread, threads);
}
