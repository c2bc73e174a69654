// A decoder's attention: a few queries to keys and values in F16, which are read where they lie.
//
// Each query is computed alone, so its result does not depend on the others of a draft or a batch.

#include "softmax.h"
#include "threads.h"

namespace {

constexpr uint16_t MASKED = 0xfc00;  // minus infinity
constexpr int AHEAD = 24;            // rows that are fetched before they are needed
constexpr int RUN = 64;              // elements of a row that are kept in registers

template <class Row>
INLINE void fetch_ahead(Row row, int key, int length, int width) {
    const uint16_t* later = row(std::min(key + AHEAD, length - 1));
    for (int i = 0; i < width; i += 32) __builtin_prefetch(later + i);
}

float half_to_float(uint16_t half) {
    const uint16_t halves[LANES] = {half};
    return load_halves(halves)[0];
}

}  // namespace

// The width is a multiple of RUN.
KERNEL(cached_attention, AttentionCall) {
    Scratch scratch;
    float* scores = scratch.take<float>(round_up(call.length, LANES));
    share_out(*call.tally, thread, threads, call.batch * call.heads * call.queries, [&](int piece) {
        const int query = piece % call.queries, head = piece / call.queries % call.heads;
        const int batch = piece / call.queries / call.heads, key_head = head / (call.heads / call.key_heads);
        const int width = call.width;
        auto rows_of = [&](const View& view) {
            const char* first = view.at<char>(0, key_head, batch);
            return [first, step = view.strides[0]](int key) {
                return reinterpret_cast<const uint16_t*>(first + key * step);
            };
        };
        const auto key_row = rows_of(call.keys), value_row = rows_of(call.values);
        const float* asking = call.x.at(query, head, batch);
        const uint16_t* mask = call.mask.at<uint16_t>(query, 0, batch);
        int length = call.length;
        while (mask && length && mask[length - 1] == MASKED) length--;
        auto is_seen = [&](int key) { return !mask || mask[key] != MASKED; };

        for (int key = 0; key < length; key++) {
            scores[key] = -INFINITY;
            if (!is_seen(key)) continue;
            fetch_ahead(key_row, key, length, width);
            Floats total{};
            for (int start = 0; start < width; start += RUN) {
                UNROLL for (int i = 0; i < RUN; i += LANES) {
                    total += load(asking + start + i) * load_halves(key_row(key) + start + i);
                }
            }
            scores[key] = sum(total) * call.scale + (mask && mask[key] ? half_to_float(mask[key]) : 0);
        }
        const float gain = length ? 1 / exponentiate(scores, length, 1).total : 0;

        for (int start = 0; start < width; start += RUN) {
            Floats mixed[RUN / LANES] = {};
            for (int key = 0; key < length; key++) {
                if (!is_seen(key)) continue;
                if (!start) fetch_ahead(value_row, key, length, width);
                UNROLL for (int v = 0; v < RUN / LANES; v++) {
                    mixed[v] += scores[key] * load_halves(value_row(key) + start + v * LANES);
                }
            }
            float* y = call.y.at(head, query, batch) + start;
            UNROLL for (int v = 0; v < RUN / LANES; v++) write(y + v * LANES, mixed[v] * gain);
        }
    });
}
