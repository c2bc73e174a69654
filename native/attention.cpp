// An encoder's attention, with or without Transformer-XL's relative positions.
//
// A thread packs a head's keys and values as if they were weights. A piece of work is then a band of that
// head's queries, whose scores never leave the cache.

#include "panels.h"
#include "softmax.h"
#include "threads.h"

namespace {

constexpr int BAND = ROW_STEP;
constexpr float HIDDEN = 1 << 30;  // taken from the score of a key that is padding

// Vectors that queries are multiplied with: keys, or the projections of their offsets.
class Keys {
  public:
    const Panels<Fine> shape;

    Keys(Scratch& scratch, int width, int count)
        : shape(width, count),
          width(width),
          count(count),
          panels(scratch.take<char>(shape.count * shape.bytes)),
          row(scratch.take<float>(2 * shape.depth + BAND * shape.pitch())) {}

    void pack(const View& keys, int head, int batch) {
        std::fill_n(row, shape.depth, 0.0f);
        std::fill_n(panels + (shape.count - 1) * shape.bytes, shape.bytes, 0);
        for (int key = 0; key < count; key++) {
            __builtin_prefetch(keys.at(std::min(key + 8, count - 1), head, batch));
            std::copy_n(keys.at(key, head, batch), width, row);
            char* panel = panels + key / shape.columns * shape.bytes;
            shape.pack(row, key % shape.columns, panel, reinterpret_cast<Fine::Weight*>(row + shape.depth));
        }
    }

    // Scores of queries, each plus `bias`, for at least the keys from `start` to `end`.
    void score(const float* queries, int64_t pitch, int rows, const float* bias, int start, int end,
               float* scores, int64_t scores_pitch) {
        auto* encoded = reinterpret_cast<Fine::Input*>(row + 2 * shape.depth);
        float scales[BAND];
        for (int r = 0; r < rows; r++) {
            for (int i = 0; i < width; i++) row[i] = queries[r * pitch + i] + (bias ? bias[i] : 0);
            shape.encode_row(row, encoded + r * shape.pitch(), scales + r);
        }
        for (int index = start / shape.columns; index * shape.columns < end; index++) {
            const char* panel = panels + index * shape.bytes;
            shape.multiply({encoded, scales, shape.pitch(), 0}, 0, rows, panel,
                           scores + index * shape.columns, scores_pitch, panel, rows);
        }
    }

  private:
    int width, count;
    char* panels;
    float* row;  // followed by room to encode it, and a band of queries
};

// Here the keys are the inputs, and a value's elements the outputs.
void pack_values(const Panels<Fine>& shape, const AttentionCall& call, int head, int batch, char* panels) {
    for (int column = 0; column < shape.count * shape.columns; column += LANES) {
        auto value = [&](int key) {
            const bool exists = key < call.length && column < call.width;
            return exists ? load(call.values.at(key, head, batch) + column, call.width - column) : Floats{};
        };
        Floats scales = splat(TINY);
        for (int key = 0; key < call.length; key++) scales += value(key) * value(key);
        for (int lane = 0; lane < LANES; lane++) scales[lane] = std::sqrt(scales[lane]) / FINE_LENGTH;

        char* panel = panels + column / shape.columns * shape.bytes;
        write(panel + column % shape.columns * sizeof(float), scales);
        auto* to =
            reinterpret_cast<Fine::Weight*>(panel + shape.head_bytes) + column % shape.columns * Fine::DEPTH;
        const Floats gains = 1 / scales;
        for (int key = 0; key < shape.depth; key += Fine::DEPTH) {
            if constexpr (Fine::DEPTH == 2) {
                write(to + key * shape.columns,
                      (nearest(value(key) * gains) & 0xffff) | nearest(value(key + 1) * gains) << 16);
            } else {
                narrow(to + key * shape.columns, value(key) * gains);
            }
        }
    }
}

}  // namespace

KERNEL(attention, AttentionCall) {
    const int length = call.length, bands = divide_up(call.queries, BAND);
    Scratch scratch;
    Keys keys(scratch, call.width, length), offsets(scratch, call.width, call.offsets ? 2 * length : 1);
    const Panels<Fine> values(length, call.width);
    const int pitch = keys.shape.count * keys.shape.columns + LANES;
    const int offsets_pitch = offsets.shape.count * offsets.shape.columns + LANES;
    char* packed_values = scratch.take<char>(values.count * values.bytes);
    float* scores = scratch.take<float>(BAND * pitch);
    float* by_offset = scratch.take<float>(BAND * offsets_pitch);
    auto* chances = scratch.take<Fine::Input>(BAND * values.pitch());

    int held = -1;
    share_out(*call.tally, thread, threads, call.batch * call.heads * bands, [&](int piece) {
        const int head = piece / bands % call.heads, batch = piece / bands / call.heads;
        const int first = piece % bands * BAND, rows = std::min(BAND, call.queries - first);
        if (held != piece / bands) {
            held = piece / bands;
            const int key_head = head / (call.heads / call.key_heads);
            keys.pack(call.keys, key_head, batch);
            pack_values(values, call, key_head, batch, packed_values);
            if (call.offsets) offsets.pack(call.offsets, head, 0);
        }

        const float* queries = call.x.at(first, head, batch);
        keys.score(queries, call.x.pitch(), rows, call.key_bias.at(head), 0, length, scores, pitch);
        if (call.offsets) {  // query q and key k have the offset in row length - 1 - q + k
            offsets.score(queries, call.x.pitch(), rows, call.offset_bias.at(head), length - first - rows,
                          2 * length - 1 - first, by_offset, offsets_pitch);
            const float* present = call.present.at(0, batch);
            for (int r = 0; r < rows; r++) {
                const float* shifted = by_offset + r * offsets_pitch + length - 1 - first - r;
                for (int k = 0; k < length; k++)
                    scores[r * pitch + k] += shifted[k] + (present[k] - 1) * HIDDEN;
            }
        }

        float scales[BAND];
        for (int r = 0; r < rows; r++) {
            const float total = exponentiate(scores + r * pitch, length, call.scale);
            values.encode_row(scores + r * pitch, chances + r * values.pitch(), scales + r);
            scales[r] /= total;
        }
        alignas(64) float mixed[BAND * MOST_COLUMNS];
        for (int index = 0; index < values.count; index++) {
            const char* panel = packed_values + index * values.bytes;
            values.multiply({chances, scales, values.pitch(), 0}, 0, rows, panel, mixed, values.columns,
                            panel, rows);
            const int column = index * values.columns, count = std::min(values.columns, call.width - column);
            for (int r = 0; r < rows; r++)
                std::copy_n(mixed + r * values.columns, count, call.y.at(head, first + r, batch) + column);
        }
    });
}
