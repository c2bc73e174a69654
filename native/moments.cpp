// Each channel's mean and variance over time, for instance normalisation.

#include "simd.h"
#include "threads.h"

// Rows 0 and 1 of `y` get the results. The others hold the sums of the parts, which are taken about the
// sequence's middle step, so that a large mean does not swamp the variance.
KERNEL(moments, MomentsCall) {
    const int width = call.width;
    const float* origin = call.x.at(call.length / 2);
    const bool is_last = share_out(*call.tally, thread, threads, call.parts, [&](int64_t part) {
        constexpr int RUN = 8;
        float *totals = call.y.at(2 + 2 * part), *energies = call.y.at(3 + 2 * part);
        std::fill_n(totals, 2 * width, 0.0f);
        const int end = call.length * (part + 1) / call.parts;
        for (int first = call.length * part / call.parts; first < end; first += RUN) {
            const float* x = call.x.at(first);
            for (int i = 0, n = width; n > 0; i += LANES, n -= LANES) {
                Floats total{}, energy{};
                for (int r = 0; r < std::min(RUN, end - first); r++) {
                    const Floats value = load(x + r * call.x.pitch() + i, n) - load(origin + i, n);
                    total += value;
                    energy += value * value;
                }
                store(totals + i, load(totals + i, n) + total, n);
                store(energies + i, load(energies + i, n) + energy, n);
            }
        }
    });
    for (int i = 0, n = width; is_last && n > 0; i += LANES, n -= LANES) {
        Floats total{}, energy{};
        for (int part = 0; part < call.parts; part++) {
            total += load(call.y.at(2 + 2 * part) + i, n);
            energy += load(call.y.at(3 + 2 * part) + i, n);
        }
        const Floats mean = total / float(call.length);
        store(call.y.at(0) + i, mean + load(origin + i, n), n);
        store(call.y.at(1) + i, maximum(Floats{}, energy / float(call.length) - mean * mean), n);
    }
}
