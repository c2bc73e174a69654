// Silero's voice detector, for a whole stretch of audio in one call on one thread. Python calls it directly,
// and its other threads run meanwhile. sayso_common/audio/silero.py is the same network in numpy.

#include <vector>

#include "calls.h"
#include "simd.h"

// A matrix `[inputs][outputs]`, whose outputs are a multiple of 64, and its bias.
struct Dense {
    const float *matrix, *bias;
    int32_t inputs, outputs;
};

// The spectrum's real parts are in the first half of its outputs. The last layer gives the LSTM's gates.
struct Silero {
    Dense spectrum, layers[5], recurrent;
    const float* head;
    float head_bias;
};

namespace {

constexpr int FRAME = 512, CONTEXT = 64, MIRRORED = FRAME + 2 * CONTEXT, STEPS = 4, BINS = 129, WIDTH = 128;
constexpr int GROUP = 48, PITCH = MIRRORED;  // frames at once, and the floats of each in a buffer
constexpr int COLUMNS = REGISTERS / 8;       // vectors

template <int ROWS>
void dense(const Dense& layer, const float* x, float* y, int rows, float least = -INFINITY) {
    for (int column = 0; column < layer.outputs; column += COLUMNS * LANES) {
        for (int row = 0; row < rows; row += ROWS) {
            Floats sums[ROWS][COLUMNS] = {};
            for (int i = 0; i < layer.inputs; i++) {
                Floats weights[COLUMNS];
                UNROLL for (int c = 0; c < COLUMNS; c++) weights[c] =
                    load(layer.matrix + i * layer.outputs + column + c * LANES);
                UNROLL for (int r = 0; r < ROWS; r++) {
                    const Floats value = splat(x[(row + r) * PITCH + i]);
                    UNROLL for (int c = 0; c < COLUMNS; c++) sums[r][c] += weights[c] * value;
                }
            }
            UNROLL for (int c = 0; c < COLUMNS; c++) {
                const Floats bias = load(layer.bias + column + c * LANES);
                UNROLL for (int r = 0; r < ROWS; r++) write(y + (row + r) * PITCH + column + c * LANES,
                                                            maximum(splat(least), sums[r][c] + bias));
            }
        }
    }
}

float step(const Silero& net, const float* drive, float* hidden, float* cell) {
    float gates[4 * WIDTH];
    dense<1>(net.recurrent, hidden, gates, 1);
    Floats score{};
    for (int i = 0; i < WIDTH; i += LANES) {
        auto gate = [&](int index) {
            return load(gates + index * WIDTH + i) + load(drive + index * WIDTH + i);
        };
        auto opening = [&](int index) { return 1 / (1 + power_of_two(gate(index) * -LOG2_E)); };
        write(cell + i, opening(1) * load(cell + i) + opening(0) * tanh(gate(2)));
        write(hidden + i, opening(3) * tanh(load(cell + i)));
        score += maximum(splat(0), load(hidden + i)) * load(net.head + i);
    }
    return 1 / (1 + std::exp(-sum(score) - net.head_bias));
}

}  // namespace

// `samples` holds the context and then whole frames. `hidden` and `cell` are brought up to date.
EXPORT void sayso_silero(const Silero& net, const float* samples, int frames, float* hidden, float* cell,
                         float* scores) {
    std::vector<float> buffers(3 * GROUP * PITCH);
    for (int first = 0; first < frames; first += GROUP) {
        float *mirrored = buffers.data(), *x = mirrored + GROUP * PITCH, *y = x + GROUP * PITCH;
        const int count = std::min(GROUP, frames - first);
        for (int f = 0; f < count; f++) {
            const float *start = samples + int64_t(first + f) * FRAME, *end = start + CONTEXT + FRAME;
            std::reverse_copy(end - 1 - CONTEXT, end - 1, std::copy(start, end, mirrored + f * PITCH));
        }
        for (int s = 0; s < STEPS; s++) {
            dense<6>(net.spectrum, mirrored + s * net.spectrum.inputs / 2, y, count);
            for (int f = 0; f < count; f++) {
                const float *real = y + f * PITCH, *imaginary = real + net.spectrum.outputs / 2;
                for (int b = 0; b < BINS; b++)
                    x[f * PITCH + s * BINS + b] = std::sqrt(real[b] * real[b] + imaginary[b] * imaginary[b]);
            }
        }
        for (const Dense& layer : net.layers) {
            dense<6>(layer, x, y, count, &layer == std::end(net.layers) - 1 ? -INFINITY : 0);
            std::swap(x, y);
        }
        for (int f = 0; f < count; f++) scores[first + f] = step(net, x + f * PITCH, hidden, cell);
    }
}

// From a fresh state, for any count of samples. Each `block` of them is first brought up to `quiet_peak`.
EXPORT void sayso_silero_boosted(const Silero& net, const float* samples, int count, int block,
                                 float quiet_peak, float most_gain, float* scores) {
    std::vector<float> boosted(CONTEXT + round_up(count, FRAME));
    for (int start = 0; start < count; start += block) {
        const int end = std::min(count, start + block);
        Floats peaks{};
        for (int i = start; i < end; i += LANES) {
            const Floats values = load(samples + i, end - i);
            peaks = maximum(peaks, maximum(values, -values));
        }
        const float gain = std::clamp(quiet_peak / (largest(peaks) + 1e-9f), 1.0f, most_gain);
        for (int i = start; i < end; i++) boosted[CONTEXT + i] = samples[i] * gain;
    }
    float hidden[WIDTH] = {}, cell[WIDTH] = {};
    sayso_silero(net, boosted.data(), divide_up(count, FRAME), hidden, cell, scores);
}
