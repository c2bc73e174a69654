#include "panels.h"

namespace {

template <class F, int ROWS, int VECTORS>
__attribute__((noinline)) void multiply_tile(const Panels<F>& panels, const Inputs<F>& x, int first,
                                             const char* panel, float* y, int64_t y_pitch, const char* ahead,
                                             int64_t ahead_stride) {
    constexpr int STEP = VECTORS * LANES * F::DEPTH;
    const Panels<F> shape = panels;  // a copy, which stores cannot be taken to change
    const int64_t row_step = x.row_step;
    for (int b = 0; b < (F::COARSE ? shape.blocks : 1); b++, panel += shape.block_bytes) {
        const float* scales = reinterpret_cast<const float*>(panel);
        typename F::Sums sums[ROWS][VECTORS];
        UNROLL for (int v = 0; v < VECTORS; v++) {
            typename F::Sums initial{};
            if constexpr (F::INPUT_OFFSET != 0) initial = read<Ints>(scales + (VECTORS + v) * LANES);
            UNROLL for (int r = 0; r < ROWS; r++) sums[r][v] = initial;
        }

        auto* weights = reinterpret_cast<const typename F::Weight*>(panel + shape.head_bytes);
        for (int tap = 0; tap < (F::COARSE ? 1 : shape.taps); tap++) {
            auto* inputs = x.values + first * row_step + tap * x.tap_step + b * shape.block;
            auto* end = inputs + shape.block;
            do {
                typename F::Sums w[VECTORS];
                UNROLL for (int v = 0; v < VECTORS; v++) w[v] = F::weights(weights + v * LANES * F::DEPTH);
                __builtin_prefetch(ahead, 0, 2);
                ahead += ahead_stride;
                UNROLL for (int r = 0; r < ROWS; r++) {
                    const auto repeated = F::inputs(inputs + r * row_step);
                    UNROLL for (int v = 0; v < VECTORS; v++) F::add(sums[r][v], repeated, w[v]);
                }
                weights += STEP;
            } while ((inputs += F::DEPTH) != end);
        }

        float* row = y;
        const float* row_scale = x.scales + first * shape.blocks + b;
        asm volatile(""
                     : "+r"(row), "+r"(row_scale));  // or GCC works out every address ahead, and spills them
        Floats column_scales[VECTORS];
        UNROLL for (int v = 0; v < VECTORS; v++) column_scales[v] = load(scales + v * LANES);
        UNROLL for (int r = 0; r < ROWS; r++, row += y_pitch, row_scale += shape.blocks) {
            const float scale = *row_scale;
            UNROLL for (int v = 0; v < VECTORS; v++) {
                float* to = row + v * LANES;
                const Floats part = __builtin_convertvector(sums[r][v], Floats) * column_scales[v];
                write(to, F::COARSE && b ? part * scale + load(to) : part * scale);
            }
        }
    }
}

template <class F, int ROWS, int VECTORS>
void multiply_tiles(const Panels<F>& shape, const Inputs<F>& x, int first, int rows, const char* panel,
                    float* y, int64_t y_pitch, Lookahead ahead) {
    const int stride = divide_up(ROWS * F::DEPTH * ahead.bytes, shape.taps * shape.depth);
    for (; rows >= ROWS; rows -= ROWS, first += ROWS, y += ROWS * y_pitch)
        multiply_tile<F, ROWS, VECTORS>(shape, x, first, panel, y, y_pitch, ahead.start + first * ahead.bytes,
                                        stride);
    if constexpr (ROWS > 1) {
        if (rows) multiply_tiles<F, ROWS - 1, VECTORS>(shape, x, first, rows, panel, y, y_pitch, ahead);
    }
}

}  // namespace

template <class F>
void Panels<F>::multiply(const Inputs<F>& x, int first, int rows, const char* panel, float* y,
                         int64_t y_pitch, Lookahead ahead) const {
    auto tiles = vectors == WIDEST ? multiply_tiles<F, 6, WIDEST>
                 : vectors == 1    ? multiply_tiles<F, 8, 1>
                                   : multiply_tiles < F,
         WIDEST == 2 ? 6 : 8, 2 > ;
    tiles(*this, x, first, rows, panel, y, y_pitch, ahead);
}

template struct Panels<Fine>;
template struct Panels<Coarse>;
