// A decoder's attention: a few queries to keys and values in F16, which are read where they lie.
//
// Each query is computed alone, over a list of the keys that it sees. So its result depends neither on the
// others of a draft or a batch, nor on where in a shared cache its keys lie.

#include "softmax.h"
#include "threads.h"

namespace {

constexpr uint16_t MASKED = 0xfc00;  // minus infinity
constexpr int AHEAD = 24;            // rows that are fetched before they are needed
constexpr int RUN = 64;              // elements of a row that are kept in registers

float half_to_float(uint16_t half) {
    const uint16_t halves[LANES] = {half};
    return load_halves(halves)[0];
}

// The rows of one head, in the order of a list.
struct Listed {
    const char* first;
    int64_t stride;
    const int* list;

    const uint16_t* operator[](int index) const {
        return reinterpret_cast<const uint16_t*>(first + list[index] * stride);
    }

    INLINE void fetch_ahead(int index, int width) const {
        for (int i = 0; i < width; i += 32) __builtin_prefetch((*this)[index + AHEAD] + i);
    }
};

// Lists the keys that are not masked, and gives each its mask's value as a score. Returns their count.
int list_seen(const uint16_t* mask, int length, int* list, float* scores) {
    constexpr uint64_t FOUR_MASKED = MASKED * uint64_t(0x0001000100010001);
    int count = 0;
    for (int key = 0; key < length; key++) {
        while (mask && key + 4 < length && read<uint64_t>(mask + key) == FOUR_MASKED) key += 4;
        const uint16_t bias = mask ? mask[key] : 0;
        if (bias == MASKED) continue;
        list[count] = key;
        scores[count++] = bias ? half_to_float(bias) : 0;
    }
    std::fill_n(list + count, AHEAD, 0);
    return count;
}

}  // namespace

// The width is a multiple of RUN.
KERNEL(cached_attention, AttentionCall) {
    const int width = call.width;
    Scratch scratch;
    float* scores = scratch.take<float>(round_up(call.length, LANES));
    int* list = scratch.take<int>(call.length + AHEAD);
    share_out(*call.tally, thread, threads, call.batch * call.heads * call.queries, [&](int piece) {
        const int query = piece % call.queries, head = piece / call.queries % call.heads;
        const int batch = piece / call.queries / call.heads, key_head = head / (call.heads / call.key_heads);
        const Listed keys{call.keys.at<char>(0, key_head, batch), call.keys.strides[0], list};
        const Listed values{call.values.at<char>(0, key_head, batch), call.values.strides[0], list};
        const float *asking = call.x.at(query, head, batch), scale = call.scale;
        const int count = list_seen(call.mask.at<uint16_t>(query, 0, batch), call.length, list, scores);

        for (int key = 0; key < count; key++) {
            keys.fetch_ahead(key, width);
            fetch(values[key], width);
            Floats total{};
            for (int start = 0; start < width; start += RUN) {
                UNROLL for (int i = 0; i < RUN; i += LANES) {
                    total += load(asking + start + i) * load_halves(keys[key] + start + i);
                }
            }
            scores[key] += sum(total) * scale;
        }
        const float gain = count ? 1 / exponentiate(scores, count, 1).total : 0;

        for (int start = 0; start < width; start += RUN) {
            Floats mixed[RUN / LANES] = {};
            for (int key = 0; key < count; key++) {
                UNROLL for (int v = 0; v < RUN / LANES; v++) {
                    mixed[v] += scores[key] * load_halves(values[key] + start + v * LANES);
                }
            }
            float* y = call.y.at(head, query, batch) + start;
            UNROLL for (int v = 0; v < RUN / LANES; v++) write(y + v * LANES, mixed[v] * gain);
        }
    });
}
