"""The voice detector by `native/silero.cpp`, which is faster than numpy and needs no interpreter lock."""

import ctypes
from functools import cache

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.kernels import routes
from sayso_backend.engine.kernels.structures import fields
from sayso_common.audio import silero

_PADDED_BINS = 160


class _Dense(ctypes.Structure):
    _fields_ = [*fields(ctypes.c_void_p, "matrix bias"), *fields(ctypes.c_int32, "inputs outputs")]


class _Silero(ctypes.Structure):
    _fields_ = [("layers", _Dense * 7), ("head", ctypes.c_void_p), ("head_bias", ctypes.c_float)]


@cache
def _described() -> tuple[_Silero, object]:
    """The network, and the arrays that it points to."""
    net = silero.network()
    halves = (
        np.pad(half, ((0, 0), (0, _PADDED_BINS - half.shape[1]))) for half in np.hsplit(net.spectrum, 2)
    )
    first, last = (
        (each, np.zeros(each.shape[1], np.float32)) for each in (np.hstack([*halves]), net.recurrent.T)
    )
    layers = [(np.ascontiguousarray(matrix), bias) for matrix, bias in (first, *net.layers, net.gates, last)]
    described = (_Dense(matrix.ctypes.data, bias.ctypes.data, *matrix.shape) for matrix, bias in layers)
    return _Silero(tuple(described), net.head.ctypes.data, net.head_bias), layers


class Detector(silero.Detector):
    def _scores(self, samples: Floats) -> Floats:
        if not (route := routes.chosen()):
            return super()._scores(samples)
        scores = np.empty(len(samples) // silero.FRAME, np.float32)
        net, arrays = (
            _described(),
            (np.ascontiguousarray(samples, np.float32), self._hidden, self._cell, scores),
        )
        given, *changed = (each.ctypes for each in arrays)
        routes.library(route).sayso_silero(ctypes.byref(net[0]), given, len(scores), *changed)
        return scores


def boosted(samples: Floats, block: int) -> Floats:
    """Padded to whole frames, with each block as `silero.Booster` makes it."""
    blocks = np.concatenate([samples, np.zeros(-len(samples) % block, np.float32)]).reshape(-1, block)
    blocks *= silero.gain_for(np.abs(blocks).max(axis=1, keepdims=True))
    return blocks.ravel()[: len(samples) + -len(samples) % silero.FRAME]


def boosted_scores(samples: Floats, block: int) -> Floats:
    """What a new detector makes of them once they are `boosted`. It lets go of the interpreter lock once."""
    if not (route := routes.chosen()):
        return Detector()(boosted(samples, block))
    scores = np.empty(-(-len(samples) // silero.FRAME), np.float32)
    net, given = _described(), np.ascontiguousarray(samples, np.float32)
    limits = map(ctypes.c_float, (silero.QUIET_PEAK, silero.MOST_GAIN))
    kernel = routes.library(route).sayso_silero_boosted
    kernel(ctypes.byref(net[0]), given.ctypes, len(given), block, *limits, scores.ctypes)
    return scores
