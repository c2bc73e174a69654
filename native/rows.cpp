// Normalisation with its scale and activation: alone, or on either side of a product.

#include "rows.h"

#include "simd.h"
#include "threads.h"

namespace {

// Calls `loop(function)`, so that the choice is made outside the loop.
template <class Loop>
INLINE void with_activation(Activation activation, float slope, Loop loop) {
    switch (activation) {
        case Activation::LEAKY_RELU: return loop([=](Floats x) { return maximum(x * slope, x); });
        case Activation::GELU: return loop([](Floats x) { return gelu(x); });
        case Activation::SILU: return loop([](Floats x) { return x * sigmoid(x); });
        case Activation::SIGMOID: return loop([](Floats x) { return sigmoid(x); });
        case Activation::TANH: return loop([](Floats x) { return tanh(x); });
        case Activation::SNAKE: return loop([](Floats x) { return snake(x); });
        default: return loop([](Floats x) { return x; });
    }
}

// Calls `work(start, count)` for each vector of a row. The count is a constant for all but the last.
template <class Work>
INLINE void each_vector(int width, Work work) {
    int start = 0;
    for (; start + LANES <= width; start += LANES) work(start, LANES);
    if (start < width) work(start, width - start);
}

INLINE Floats load_or(float otherwise, const float* row, int start, int count) {
    return row ? load(row + start, count) : splat(otherwise);
}

struct Spread {
    float mean, gain;
};

Spread spread_of(const float* x, int width, float epsilon) {
    Floats total{}, energy{};
    each_vector(width, [&](int i, int n) { total += load(x + i, n); });
    const float mean = sum(total) / width;
    each_vector(width, [&](int i, int n) {
        const Floats centred = load(x + i, n) - mean;
        const Floats inside = load(reinterpret_cast<const float*>(&centred), n);
        energy += inside * inside;
    });
    return {mean, 1 / std::sqrt(sum(energy) / width + epsilon)};
}

// A few rows go through the loops together, so that each vector of scales is loaded once for all of them.
constexpr int GROUP = 8;

void gate(bool squashes, const float* balance, Rows<const float> x, int rows, int width, Rows<float> y) {
    for (int r = 0; r < rows; r++) {
        each_vector(width, [&](int i, int n) {
            const Floats signal = load(x[r] + i, n), opening = sigmoid(load(x[r] + width + i, n));
            store(y[r] + i, (squashes ? tanh(signal) : signal) * opening * load_or(1, balance, i, n), n);
        });
    }
}

template <bool NORMALISES>
__attribute__((flatten)) void transform(const Prologue& before, const float* balance, Rows<const float> x,
                                        int rows, int width, Rows<float> y) {
    const float *scales = before.scale.at(), *shifts = before.shift.at();
    const float gain = before.gain;
    with_activation(before.activation, before.slope, [&](auto activate) {
        for (; rows > 0; rows -= GROUP, x.data = x[GROUP], y.data = y[GROUP]) {
            const int count = std::min(rows, GROUP);
            Spread spreads[GROUP];
            for (int r = 0; NORMALISES && r < count; r++) spreads[r] = spread_of(x[r], width, before.epsilon);
            each_vector(width, [&](int i, int n) {
                const Floats scale = load_or(1, scales, i, n) * gain, shift = load_or(0, shifts, i, n);
                const Floats weight = load_or(1, balance, i, n);
                for (int r = 0; r < count; r++) {
                    Floats value = load(x[r] + i, n);
                    if (NORMALISES) value = (value - spreads[r].mean) * spreads[r].gain;
                    store(y[r] + i, activate(value * scale + shift) * weight, n);
                }
            });
        }
    });
}

}  // namespace

void prepare(const Prologue& before, const float* balance, Rows<const float> x, Rows<const float> present,
             int rows, int width, Rows<float> y) {
    if (before.activation == Activation::GLU || before.activation == Activation::TANH_GATE) {
        gate(before.activation == Activation::TANH_GATE, balance, x, rows, width, y);
    } else {
        (before.epsilon > 0 ? transform<true> : transform<false>)(before, balance, x, rows, width, y);
    }
    for (int r = 0; present.data && r < rows; r++) {
        const float share = *present[r];
        for (int i = 0; share != 1 && i < width; i++) y[r][i] *= share;
    }
}

void prepare_steps(const ProductCall& call, const float* balance, int first, int step, int rows, int depth,
                   float* y) {
    const int width = call.matrix.inputs;
    const int start = std::min(rows, divide_up(std::max(0, -first), step));
    const int end = std::clamp(divide_up(std::max(0, call.length - first), step), start, rows);
    std::fill(y, y + (width < depth ? rows : start) * depth, 0.0f);
    std::fill(y + end * depth, y + rows * depth, 0.0f);
    if (start == end) return;
    auto steps_of = [&](const View& view) {
        return Rows<const float>{view.at(first + start * step), view.pitch() * step};
    };
    prepare(call.before, balance, steps_of(call.x), steps_of(call.before.present), end - start, width,
            {y + start * depth, depth});
}

__attribute__((flatten)) void finish(const ProductCall& call, const float* sums, int columns, int column,
                                     int first, int step, int rows) {
    const Epilogue& after = call.after;
    const int width = std::min(columns, call.matrix.outputs - column);
    auto corner = [&](const View& view) { return view ? view.at(first) + column : nullptr; };
    float* y = corner(call.y);
    const float *biases = corner(after.bias), *one = corner(after.residuals[0]),
                *two = corner(after.residuals[1]);
    const int64_t y_pitch = call.y.pitch() * step, one_pitch = after.residuals[0].pitch() * step,
                  two_pitch = after.residuals[1].pitch() * step;
    const float gain = after.gain;
    with_activation(after.activation, after.slope, [&](auto activate) {
        each_vector(width, [&](int i, int n) {
            const Floats bias = load_or(0, biases, i, n);
            for (int r = 0; r < rows; r++) {
                Floats value = activate(load(sums + r * columns + i) + bias) * gain;
                if (one) value += load(one + r * one_pitch + i, n);
                if (two) value += load(two + r * two_pitch + i, n);
                store(y + r * y_pitch + i, value, n);
            }
        });
    });
}

void expect_steps(const ProductCall& call, int first, int step, int rows) {
    for (int r = 0; r < rows; r++) fetch(call.x.at(first + r * step), call.matrix.inputs);
}

void expect_finish(const ProductCall& call, int columns, int column, int first, int step, int rows) {
    const int width = std::min(columns, call.matrix.outputs - column);
    for (const View* view : {&call.y, &call.after.residuals[0], &call.after.residuals[1]}) {
        if (!*view || view->data == call.x.data) continue;
        const Rows<const float> wanted{view->at(first) + column, view->pitch() * step};
        for (int r = 0; r < rows; r++) fetch(wanted[r], width);
    }
}

KERNEL(rows, RowsCall) {
    const int rows = divide_up(8192, call.width);
    share_out(*call.tally, thread, threads, divide_up(call.length, rows), [&](int piece) {
        const int first = piece * rows, count = std::min(rows, call.length - first);
        const View& present = call.before.present;
        prepare(call.before, nullptr, {call.x.at(first), call.x.pitch()},
                {present.at(first), present.pitch()}, count, call.width, {call.y.at(first), call.y.pitch()});
    });
}
