// Steps of an LSTM. A thread takes a few sequences of one direction, whose weights stay in its cache.

#include "packing.h"
#include "rows.h"
#include "threads.h"

KERNEL(lstm, LstmCall) {
    constexpr int RUN = ROW_STEP / 2;  // sequences in a piece of work
    const Packed<Fine> matrix(call.matrix);
    const int width = call.matrix.inputs, directions = call.matrix.points, runs = divide_up(call.batch, RUN);
    const float* balance = matrix.balance();
    const int columns = matrix.count * matrix.columns, pitch = matrix.pitch();
    Scratch scratch;
    const Rows<float> sums{scratch.take<float>(RUN * columns), columns};
    float* row = scratch.take<float>(matrix.depth);
    auto* encoded = scratch.take<Fine::Input>(RUN * pitch);
    float scales[RUN];

    const bool is_last = share_out(*call.tally, thread, threads, directions * runs, [&](int piece) {
        const int direction = piece / runs, first = piece % runs * RUN,
                  rows = std::min(RUN, call.batch - first);
        for (int step = 0; step < call.steps; step++) {
            for (int r = 0; r < rows; r++) {
                const float* hidden =
                    step ? call.y.at(first + r, direction, step - 1) : call.hidden.at(first + r, direction);
                for (int i = 0; i < width; i += LANES)
                    write(row + i, load(hidden + i, width - i) * load(balance + i));
                matrix.encode_row(row, encoded + r * pitch, scales + r);
            }
            for (int index = 0; index < matrix.count; index++) {
                const char* panel = matrix.panel(index * directions + direction);
                matrix.multiply({encoded, scales, pitch, 0}, 0, rows, panel,
                                sums.data + index * matrix.columns, columns, {panel, 0});
            }
            for (int r = 0; r < rows; r++) {
                const float* inputs = call.x.at(first + r, direction, step);
                float *cell = call.y.at(first + r, direction, call.steps),
                      *hidden = call.y.at(first + r, direction, step);
                const float* earlier = step ? cell : call.cell.at(first + r, direction);
                for (int i = 0, n = width; n > 0; i += LANES, n -= LANES) {
                    auto gate = [&](int index) {
                        return load(sums[r] + index * width + i, n) + load(inputs + index * width + i, n);
                    };
                    const Floats state =
                        load(earlier + i, n) * sigmoid(gate(2)) + tanh(gate(3)) * sigmoid(gate(0));
                    store(cell + i, state, n);
                    store(hidden + i, tanh(state) * sigmoid(gate(1)), n);
                }
            }
        }
    });
    if (is_last) matrix.release_stored();
}
