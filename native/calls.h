// What Python tells a kernel. engine/kernels/calls.py declares the same structures, field for field.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

// A tensor. It is given its memory after the call is described, so `data` is where its address will be.
struct View {
    char* const* data;
    int64_t strides[3];  // in bytes, of axes 1 to 3

    explicit operator bool() const { return data; }

    template <class T = float>
    T* at(int64_t row = 0, int64_t plane = 0, int64_t batch = 0) const {
        char* start = data ? *data + row * strides[0] + plane * strides[1] + batch * strides[2] : nullptr;
        return reinterpret_cast<T*>(start);
    }

    int64_t pitch() const { return strides[0] / int64_t(sizeof(float)); }
};

enum class Activation : int32_t { NONE, LEAKY_RELU, GELU, SILU, SIGMOID, TANH, SNAKE, GLU, TANH_GATE };

// activation(normalised x * gain * scale + shift) * present. A gate takes rows of twice the width.
struct Prologue {
    View scale, shift, present;  // the last has one value for each row
    float epsilon;               // 0 for no normalisation
    float gain, slope;
    Activation activation;

    bool is_empty() const {
        return !(scale || shift || present) && epsilon == 0 && gain == 1 && activation == Activation::NONE;
    }
};

// activation(y + bias) * gain + residuals
struct Epilogue {
    View bias, residuals[2];
    float gain, slope;
    Activation activation;
};

// A convolution's weights as they are stored, and the memory for their packed form.
struct Matrix {
    View stored;                                     // a row for each output
    void (*to_float)(const void*, float*, int64_t);  // null for F32
    char* packed;                                    // zeros at first
    const float* tap_mix;                            // (points, taps, stored taps), or null if stored so
    int64_t mapped_bytes;                            // of a file's pages, to give back once packed
    int32_t inputs, outputs, taps, points, stored_taps;
    int32_t tap_step, input_step;  // within a stored row
    int32_t coarse;                // eight bits will do
};

// The counters through which a graph's threads share out each operation. They start as zeros.
struct Tally {
    static constexpr int SHARES = 16;
    struct alignas(64) Counter {
        std::atomic<int> value;
    } taken[SHARES], finished;
};

struct Call {
    Tally* tally;
    View x, y;
};

struct RowsCall : Call {
    Prologue before;
    int32_t width, length;
};

struct MomentsCall : Call {
    int32_t width, length, parts;
};

struct ProductCall : Call {
    Matrix matrix;
    Prologue before;
    Epilogue after;
    const float *to_points, *from_points;  // Winograd's: (points, points) and (4, points)
    int32_t length, steps, stride, dilation, padding;
};

// `x` is [channels or 1, across, down], and `taps` is [channels, across, down] with any strides.
struct DepthwiseCall : Call {
    View taps;
    Prologue then;         // for the results
    int64_t channel_step;  // of the taps, in floats
    int32_t channels, inputs, across, down, taps_across, taps_down, stride, dilation;
};

// `x` holds the gates' inputs, [4 * width, batch, directions, steps]. `y` is [width, batch, directions, steps
// + 1]: each step's output, and then the last cell state. The matrix has a point for each direction.
struct LstmCall : Call {
    Matrix matrix;
    View hidden, cell;
    int32_t batch, steps;
};

// `x` holds the queries. Tensors are [width, length, heads, batch], but `y` is [width, heads, length, batch].
struct AttentionCall : Call {
    View keys, values, mask;
    View offsets, key_bias, offset_bias, present;  // for relative positions
    int32_t width, queries, length, heads, key_heads, batch;
    float scale;
};

// A kernel has the signature of ggml's custom operations: every thread of the graph calls it.
#define EXPORT extern "C" __attribute__((visibility("default")))
#define KERNEL(name, Type) EXPORT void sayso_##name(void*, int thread, int threads, const Type& call)
