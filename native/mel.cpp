// A window's log-mel features in one call on one thread. In numpy they take some thirty calls, and each
// takes the interpreter lock from the loop that feeds a GPU. Every lane of a vector holds another frame.

#include <vector>

#include "calls.h"
#include "simd.h"

// `filters` is `[mels][fft_size / 2 + 1]`. The window's `length` samples lie in the middle of the FFT's.
struct Mel {
    const float *window, *filters;
    int32_t fft_size, length, hop, mels;
};

namespace {

struct Complex {
    Floats real, imaginary;
};

// Cooley and Tukey's transform of real signals, for a size with small prime factors.
class Fourier {
  public:
    explicit Fourier(int size) : size(size), cosines(size), sines(size), parts(size) {
        for (int i = 0; i < size; i++)
            cosines[i] = std::cos(2 * M_PI * i / size), sines[i] = -std::sin(2 * M_PI * i / size);
    }

    // Of every `stride`th element of `x`.
    void operator()(const Floats* x, Complex* y, int stride = 1) {
        const int count = size / stride;
        int radix = 2;
        while (count % radix) radix++;
        const int rest = count / radix;
        for (int part = 0; part < radix; part++) {
            if (rest > 1)
                (*this)(x + part * stride, y + part * rest, stride * radix);
            else
                y[part] = {x[part * stride], Floats{}};
        }
        for (int k = 0; k < rest; k++) {
            if (radix == 2) {
                const Complex even = y[k], odd = turned(y[rest + k], k * stride);
                y[k] = {even.real + odd.real, even.imaginary + odd.imaginary};
                y[rest + k] = {even.real - odd.real, even.imaginary - odd.imaginary};
                continue;
            }
            for (int part = 0; part < radix; part++) parts[part] = y[part * rest + k];
            for (int bin = k; bin < count; bin += rest) {
                y[bin] = parts[0];
                for (int part = 1; part < radix; part++) {
                    const Complex term = turned(parts[part], part * bin * stride % size);
                    y[bin].real += term.real, y[bin].imaginary += term.imaginary;
                }
            }
        }
    }

  private:
    Complex turned(const Complex& z, int by) const {
        return {z.real * cosines[by] - z.imaginary * sines[by],
                z.real * sines[by] + z.imaginary * cosines[by]};
    }

    int size;
    std::vector<float> cosines, sines;
    std::vector<Complex> parts;
};

// Writes `finish` of each band's power to `[frames][mels]`. Frame t reads the signal from `t * hop`.
template <class Finish>
void mel_power(const Mel& mel, const std::vector<float>& signal, int frames, float* out, Finish finish) {
    const int bins = mel.fft_size / 2 + 1, margin = (mel.fft_size - mel.length) / 2;
    std::vector<int> starts(mel.mels), ends(mel.mels, bins);
    for (int band = 0; band < mel.mels; band++) {
        const float* filter = mel.filters + band * bins;
        while (ends[band] && filter[ends[band] - 1] == 0) ends[band]--;
        while (starts[band] < ends[band] && filter[starts[band]] == 0) starts[band]++;
    }
    Fourier transform(mel.fft_size);
    std::vector<Floats> x(mel.fft_size), power(bins);
    std::vector<Complex> y(mel.fft_size);
    for (int first = 0; first < frames; first += LANES) {
        const int count = std::min(LANES, frames - first);
        for (int lane = 0; lane < count; lane++) {
            const float* frame = &signal[size_t(first + lane) * mel.hop + margin];
            for (int i = 0; i < mel.length; i++) x[i][lane] = frame[i] * mel.window[i];
        }
        transform(x.data(), y.data());
        for (int b = 0; b < bins; b++) power[b] = y[b].real * y[b].real + y[b].imaginary * y[b].imaginary;
        for (int band = 0; band < mel.mels; band++) {
            Floats total{};
            for (int b = starts[band]; b < ends[band]; b++) total += power[b] * mel.filters[band * bins + b];
            for (int lane = 0; lane < count; lane++)
                out[size_t(first + lane) * mel.mels + band] = finish(total[lane]);
        }
    }
}

}  // namespace

// As `layers/log_mel.py` has them, for the samples and then silence, `length` in all.
EXPORT void sayso_whisper_mel(const Mel& mel, const float* samples, int count, int length, float* out) {
    const int half = mel.fft_size / 2, frames = length / mel.hop;
    std::vector<float> signal(length + 2 * half);
    float *start = &signal[half], *last = start + length - 1;
    std::copy_n(samples, count, start);
    for (int i = 1; i <= half; i++) start[-i] = start[i], last[i] = last[-i];

    auto logarithm = [](float power) { return std::log(std::max(power, 1e-10f)) * float(M_LOG10E); };
    const int sounding = std::min(frames, divide_up(count + mel.fft_size, mel.hop));
    float* end = out + size_t(frames) * mel.mels;
    mel_power(mel, signal, sounding, out, logarithm);
    std::fill(out + size_t(sounding) * mel.mels, end, logarithm(0));
    const float least = *std::max_element(out, end) - 8;
    for (; out < end; out++) *out = (std::max(*out, least) + 4) / 4;
}

// As `layers/fast_conformer.py` has them, for two frames or more.
EXPORT void sayso_nemo_mel(const Mel& mel, const float* samples, int count, int frames, float* out,
                           float emphasis) {
    const int half = mel.fft_size / 2;
    std::vector<float> signal(half + count + mel.fft_size);
    for (int i = 0; i < count; i++) signal[half + i] = samples[i] - (i ? emphasis * samples[i - 1] : 0);
    mel_power(mel, signal, frames, out, [](float power) { return std::log(power + 0x1p-24f); });

    auto each_value = [&](auto visit) {
        for (size_t frame = 0; frame < size_t(frames); frame++)
            for (int band = 0; band < mel.mels; band++) visit(out[frame * mel.mels + band], band);
    };
    std::vector<double> means(mel.mels), spreads(mel.mels);
    each_value([&](float value, int band) { means[band] += value; });
    for (double& mean : means) mean /= frames;
    each_value([&](float& value, int band) { value -= means[band], spreads[band] += value * value; });
    for (double& spread : spreads) spread = 1 / (std::sqrt(spread / (frames - 1)) + 1e-5);
    each_value([&](float& value, int band) { value *= spreads[band]; });
}
