// The register-tiled product that convolutions, linear maps and attention are all made of.
//
// Weights are packed in panels of a few vectors of outputs. A panel is read from start to end, once for each
// tile of a few rows, whose sums stay in registers. For each block of inputs it holds the outputs' scales,
// their initial sums if the inputs are offset, and then the weights by tap, input and output.
#pragma once

#include "formats.h"

constexpr int WIDEST = REGISTERS == 32 ? 4 : 2;  // vectors across a panel
constexpr int MOST_COLUMNS = WIDEST * LANES;
constexpr int ROW_STEP = 24;  // a multiple of every tile's rows
constexpr int COARSE_BLOCK = 256;

// Encoded rows. Row r of a product reads, for tap t, the values at `r * row_step + t * tap_step`.
template <class F>
struct Inputs {
    const typename F::Input* values;
    const float* scales;  // by row and block
    int64_t row_step, tap_step;
};

// Memory that is fetched while a product runs: so many bytes from `start` for each of its rows.
struct Lookahead {
    const char* start;
    int64_t bytes;
};

template <class F>
struct Panels {
    using Weight = typename F::Weight;
    using Input = typename F::Input;

    int taps, blocks, block, depth;  // `depth` is the inputs, padded to `blocks` of `block`
    int vectors, columns, count;
    size_t head_bytes, block_bytes, bytes;

    Panels(int inputs, int outputs, int taps = 1) : taps(taps) {
        blocks = F::COARSE ? divide_up(inputs, COARSE_BLOCK) : 1;
        block = round_up(divide_up(inputs, blocks), LANES);
        depth = blocks * block;
        vectors = outputs > 2 * LANES ? WIDEST : divide_up(outputs, LANES);
        columns = vectors * LANES;
        count = divide_up(outputs, columns);
        head_bytes = columns * sizeof(float) * (F::INPUT_OFFSET ? 2 : 1);
        block_bytes = head_bytes + size_t(taps) * block * columns * sizeof(Weight);
        bytes = blocks * block_bytes;
    }

    // Between encoded rows. At a large power of two, a tile's rows would compete for one set of the cache.
    int pitch() const { return depth * sizeof(Input) % 1024 ? depth : depth + 64 / sizeof(Input); }

    // Packs one output's weights, `(taps, depth)`. `spare` has room for as many.
    void pack(const float* weights, int column, char* panel, Weight* spare) const {
        const int size = taps * block;
        for (int b = 0; b < blocks; b++, panel += block_bytes) {
            float* scales = reinterpret_cast<float*>(panel);
            scales[column] = encode_block<F>(weights + b * size, size, spare);
            if constexpr (F::INPUT_OFFSET != 0) {
                int32_t total = 0;
                for (int i = 0; i < size; i++) total += spare[i];
                write(scales + columns + column, -F::INPUT_OFFSET * total);
            }
            Weight* to = reinterpret_cast<Weight*>(panel + head_bytes) + column * F::DEPTH;
            const size_t across = columns;
            for (int i = 0; i < size; i += F::DEPTH)
                std::memcpy(to + i * across, spare + i, F::DEPTH * sizeof *to);
        }
    }

    // Encodes a row of `depth` floats, with scales of its own. For one tap only.
    void encode_row(const float* x, Input* to, float* scales) const {
        for (int b = 0; b < blocks; b++) scales[b] = encode_block<F>(x + b * block, block, to + b * block);
    }

    // Encodes `count` rows. Taps add up across rows, so all get one scale, which is returned.
    float encode_together(const float* x, int count, Input* to) const {
        Floats peak{}, poison{};
        for (int r = 0; r < count; r++) {
            const Floats energy = squares(x + r * depth, depth);
            peak = maximum(peak, energy);
            poison += energy * 0;
        }
        const float scale = std::sqrt(sum(peak + poison) * std::max(1.0f, taps / 4.0f) + TINY) / FINE_LENGTH;
        const int64_t step = pitch();
        for (int r = 0; r < count; r++) encode(x + r * depth, depth, scale, to + r * step);
        return scale;
    }

    // The fetching of a panel, over the course of so many rows.
    Lookahead fetching(const char* panel, int rows) const { return {panel, divide_up(bytes, rows)}; }

    // Rows `first` to `first + rows` of `x` through a panel, into `y`.
    void multiply(const Inputs<F>& x, int first, int rows, const char* panel, float* y, int64_t y_pitch,
                  Lookahead ahead) const;
};

extern template struct Panels<Fine>;
extern template struct Panels<Coarse>;
