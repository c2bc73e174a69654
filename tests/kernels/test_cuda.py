"""The CUDA kernels against the plain graph on the CPU: on a stand-in, and on a GPU if there is one."""

from types import SimpleNamespace

import numpy as np
import pytest

from sayso_backend.engine.devices.device import devices
from sayso_backend.engine.dtypes import DType, dequantize, quantize
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.kernels.channels import depthwise
from sayso_backend.engine.kernels.cuda import library
from sayso_backend.engine.kernels.cuda.nodes import FEWEST_POOL_ROWS, FEWEST_ROWS
from sayso_backend.engine.kernels.steps import Activation, After, Before
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.ops.signal import repeat
from sayso_backend.engine.scheduler.tasks import together
from sayso_backend.engine.writer import Writer
from sayso_backend.layers.basic import linear
from sayso_backend.layers.conformer import Shape
from sayso_backend.layers.lstm import BiLstm
from sayso_backend.layers.relative_attention import RelativeAttention, offset_table
from tests.kernels.cuda_stand_in import Library, PretendCuda
from tests.kernels.rig import Rig, compute, group_of, taking
from tests.support.engines import distance, run

SMOOTH = Activation.NONE, Activation.LEAKY_RELU, Activation.GELU, Activation.SILU


@pytest.fixture(params=["stand-in", "gpu"], scope="module")
def device(request):
    if request.param == "stand-in":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(library, "library", lambda stand_in=Library(): stand_in)  # noqa: B008
            yield PretendCuda
    elif devices()[0].has_cuda_kernels:
        yield lambda: devices()[0]
    else:
        pytest.skip("this machine has no GPU for the CUDA kernels")


@pytest.fixture(params=range(8))
def rig(request, tmp_path):
    return Rig(tmp_path, "off", request.param)


def check(rig, device, kernels, build, *arguments, weight=None, dtype=DType.F16):
    """Thrice, since ggml captures its nodes the second time and replays them the third."""
    weight = np.ones((1, 32), np.float32) if weight is None else weight
    plain = group_of(
        rig.folder / "plain.gguf", dequantize(quantize(weight, dtype), dtype, weight.shape[1]), DType.F32
    )
    with taking("off"):
        (expected,) = compute(plain, build(plain.weights.take("weight", None, None)), arguments)
    group = group_of(rig.folder / "ours.gguf", weight, dtype)
    function = build(group.weights.take("weight", None, None))

    def checked(graph, *tensors):
        result = function(graph, *tensors)
        names = {node.contents.name.decode() for node in graph.nodes()}
        assert kernels <= names if kernels else not graph.program
        return result

    with taking("auto"):
        first, *later = compute(group, checked, *[arguments] * 3, device=device())
    np.testing.assert_array_equal(later, [first, first])
    assert first.shape == expected.shape
    assert np.abs(first - expected).max() < 0.01 * expected.std()


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16, DType.Q8_0], ids=lambda dtype: dtype.name)
def test_a_product_with_its_steps(rig, device, dtype):
    inputs, outputs, length = 32 * rig.between(1, 40), 8 * rig.between(1, 70), rig.between(FEWEST_ROWS, 400)
    first, last, half = rig.pick(*SMOOTH, Activation.GLU), rig.pick(*SMOOTH), rig.pick(False, True)
    scale, shift, bias = rig.normal(inputs), rig.normal(inputs), rig.normal(outputs)
    present, epsilon = rig.rng.choice(np.float32([0, 1, 1]), (length, 1)), rig.pick(0, 0.01)
    residuals = [rig.normal(rig.pick(1, length), outputs) for _ in range(rig.pick(0, 1, 2))]
    x = rig.normal(length, inputs * (1 + first.is_gate) + 8) + 1

    def build(weight):
        def function(graph, x):
            given = graph.constant
            numbers = () if first.is_gate else (0.1, 0.7, given(scale), given(shift), epsilon)
            before = Before(first, *numbers, present=given(present))
            after = After(last, 0.2, -0.5, tuple(map(given, residuals)), half)
            rows = (x * 1.0).narrow(0, 4, x.width - 8)
            return linear(rows, weight, given(bias), before=before, after=after, tolerant=True) * 1.0

        return function

    weight = rig.normal(outputs, inputs) / inputs**0.5
    check(rig, device, {"steps", "multiply"}, build, x, weight=weight, dtype=dtype)


def test_an_encoder_attends(rig, device):
    heads, batch, length = rig.between(1, 4), rig.between(1, 3), rig.between(FEWEST_ROWS, 700)

    def function(graph, x):
        parts = Before(epsilon=1e-5, gain=1.5)(x, half=True).split(3)
        queries, keys, values = (each.reshape(64, heads, length, batch).permute(0, 2, 1) for each in parts)
        return queries.attend(keys, values, 0.125, None) * 1.0

    x = rig.normal(length * batch, 3 * 64 * heads)
    check(rig, device, {"steps", "attention"}, lambda weight: function, x)


def test_a_conformer_attends_by_offset(rig, device):
    head, heads, batch = rig.pick(64, 128), rig.between(1, 3), rig.between(1, 3)
    width, length = head * heads, rig.between(-(-FEWEST_ROWS // batch), 400)
    present = np.arange(length)[:, None] < rig.rng.integers(1, length + 1, (batch, 1, 1))
    arguments = rig.normal(batch * length, width), offset_table(length, width, None), np.float32(present)
    tensors = {
        f"linear_{name}.weight": rig.normal(width, width) / width**0.5
        for name in ("q", "k", "v", "out", "pos")
    }
    biases = {f"pos_bias_{name}": rig.normal(heads, head) for name in "uv"}

    def attended(dtype, device, kernels):
        writer = Writer(path := rig.folder / f"{dtype.name}.gguf", "kernel")
        for name, values in (tensors | biases).items():
            writer.add(name, np.float32(np.float16(values)), dtype if name in tensors else DType.F32)
        writer.close()
        group = WeightGroup(ModelFile(path), "attention")
        attention = RelativeAttention(group.weights, Shape(width, heads, 0, 0, False), None)

        def function(graph, *inputs):
            result = attention(*inputs)
            assert kernels <= {node.contents.name for node in graph.nodes()}
            return result

        return compute(group, function, arguments, arguments, device=device)

    with taking("off"):
        expected, _ = attended(DType.F32, "cpu", set())
    with taking("auto"):
        first, again = attended(DType.F16, device(), {b"relative_attention"})
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - expected).max() < 0.02 * expected.std()


def test_each_channel_is_convolved_with_its_own_taps(rig, device):
    channels, down = 4 * rig.between(1, 80), rig.pick(1, rig.between(2, 40))
    across, shape = rig.between(FEWEST_ROWS // down + 1, 300), (3 if down > 1 else 1, rig.pick(3, 9, 15))
    stride, dilation = rig.pick((1, 1), (2, 1), (1, 3))
    x, taps = rig.normal(down, across, rig.pick(channels, 1)), rig.normal(channels, *shape)
    activation, scale, shift = rig.pick(*SMOOTH), rig.normal(channels), rig.normal(channels)
    spread = np.zeros((channels, *(dilation * (size - 1) + 1 for size in shape)), np.float32)
    spread[:, ::dilation, ::dilation] = taps

    def function(graph, x):
        given = graph.constant
        then = Before(activation, 0.1, scale=given(scale), shift=given(shift))
        if graph.on_cpu:
            wide = repeat(x, channels // x.width)
            return then(wide.depthwise(given(spread).permute(2, 0, 1), stride).contiguous())
        return depthwise(x, given(taps).permute(2, 0, 1), then, stride=stride, dilation=dilation)

    check(rig, device, {"depthwise"}, lambda weight: function, x)


def test_a_decoder_attends_to_its_own_rows_of_a_pool(rig, device):
    width, key_heads, queries = rig.pick(64, 128), rig.between(1, 3), rig.between(1, 64)
    heads, rows = key_heads * rig.pick(1, 2), rig.between(FEWEST_POOL_ROWS, 9000)
    mask = np.full((queries, rows), -np.inf, np.float16)
    for row in mask:
        seen = rig.rng.choice(rows, rig.between(1, 1500), replace=False)
        row[seen] = rig.normal(len(seen))
    keys, values = rig.normal(2, rows, key_heads, width).astype(np.float16)

    def function(graph, mask, *operands):
        q, k, v = (each.permute(0, 2, 1) for each in operands)
        if graph.on_cpu:  # with F16 values, ggml would add up in F16
            k, v = k.cast(DType.F32), v.cast(DType.F32)
        return q.attend(k, v, width**-0.5, mask)

    arguments = mask, 2 * rig.normal(queries, heads, width), keys, values
    check(rig, device, {"visible", "pooled_attention"}, lambda weight: function, *arguments)


@pytest.mark.parametrize(("length", "start"), [(FEWEST_ROWS - 1, 0), (FEWEST_ROWS, 1)])
def test_few_rows_or_a_misaligned_view_stay_with_ggml(tmp_path, device, length, start):
    rig = Rig(tmp_path, "off", 0)

    def function(graph, x):
        return Before(epsilon=1e-5)(x.narrow(0, start, 64), half=True)

    check(rig, device, set(), lambda weight: function, rig.normal(length, 72))


@pytest.mark.parametrize(("width", "dtype"), [(64, DType.Q8_0), (256, DType.F16), (512, DType.BF16)])
def test_an_lstm_takes_whole_sequences_of_any_lengths_in_one_graph(tmp_path, device, width, dtype):
    rng = np.random.default_rng(width)
    writer = Writer(path := tmp_path / "lstm.gguf", "kernel")
    writer.add("input.weight", rng.standard_normal((8 * width, 32), np.float32) / 6, DType.F16)
    writer.add("input.bias", rng.standard_normal(8 * width, np.float32), DType.F32)
    writer.add("recurrent.weight", rng.standard_normal((2, 4 * width, width), np.float32) / width**0.5, dtype)
    writer.close()
    sequences = [rng.standard_normal((length, 32), np.float32) for length in (70, 1, 33, 2)]

    def results(device):
        lstm = BiLstm((group := WeightGroup(ModelFile(path), "lstm")).weights, 32, width)

        async def work(hold):
            async with hold.lease(group, "prefill") as lease:
                return await together(lstm(lease, x) for x in sequences), hold.graphs[group]

        return run(SimpleNamespace(groups=[group]), work, device)

    with taking("off"):
        expected, _ = results("cpu")
    with taking("auto"):
        found, graphs = results(device())
    assert graphs == 1
    assert max(map(distance, found, expected)) < 0.005
