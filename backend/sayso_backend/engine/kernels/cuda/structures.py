"""What a CUDA kernel is told. `native/cuda` declares the same structures, and says what each is for."""

from ctypes import POINTER, Structure, c_float, c_int32, c_int64, c_void_p, sizeof

from sayso_backend.engine.kernels.structures import Prologue, View, fields


class Call(Structure):
    _fields_ = fields(View, "y")


class StepsCall(Call):
    _fields_ = [
        ("x", View),
        ("before", Prologue),
        ("residuals", View * 2),
        ("gain", c_float),
        *fields(c_int32, "width length x_is_half y_is_half"),
    ]


class WidenCall(Call):
    _fields_ = [("x", View), ("count", c_int64), ("is_q8", c_int32)]


class MultiplyCall(Call):
    _fields_ = [*fields(View, "x matrix"), *fields(c_int32, "inputs outputs length y_is_half")]


class VisibleCall(Call):
    _fields_ = [("mask", View), *fields(c_int32, "length queries")]


class AttendCall(Call):
    _fields_ = [
        *fields(View, "x keys values mask visible"),
        *fields(c_int32, "width queries length heads key_heads batch"),
        ("scale", c_float),
    ]


class RelativeCall(Call):
    _fields_ = [*fields(View, "offsets key_bias offset_bias present"), ("attention", AttendCall)]


class ChannelsCall(Call):
    _fields_ = [
        *fields(View, "x taps"),
        ("then", Prologue),
        ("channel_step", c_int64),
        *fields(c_int32, "channels inputs across down taps_across taps_down stride dilation"),
    ]


class BlockCall(Call):
    _fields_ = [
        *fields(View, "x positions rows seen query key value output gate up down"),
        *fields(
            View, "attention_norm query_norm key_norm attention_scale feed_forward_norm feed_forward_scale"
        ),
        *fields(View, "normed sums widened"),
        ("attention", AttendCall),
        *fields(c_int32, "width inner adjacent"),
        *fields(c_float, "epsilon base gain"),
    ]


class BiLstmCall(Call):
    _fields_ = [*fields(View, "x matrices shares"), *fields(c_int32, "width length sequences")]


class Part(Structure):
    _fields_ = fields(c_void_p, "launch operand")


class Program(Structure):
    _fields_ = [*fields(c_void_p, "compute_async synchronize"), ("parts", POINTER(Part)), ("count", c_int32)]


CALL_BYTES = sizeof(Program) + sum(map(sizeof, Call.__subclasses__()))
