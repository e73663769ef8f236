"""Vectors of `WIDTH` numbers for kernels, which compile to SIMD instructions.

Numba vectorises only an innermost loop, and stores its results before the next loop begins. Small
matrices then spend most of their time on loads and stores. A kernel that is written with these
vectors reads like scalar code for one problem, solves `WIDTH` of them, and sums in registers.

Vectors have + - * /, `abs`, < <= > >=, and & | ^ ~ for the results of comparisons. A plain number
beside a vector takes the vector's precision. Vectors exist only inside a kernel.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

WIDTH = 32
"""The same on every processor. Where registers are narrower, a vector takes several."""

Vector = Any
Vectors = Any
"""A view of an array whose items are vectors. Indices are not checked, and cannot be negative."""

_CACHE_LINE = 64
_LANE_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class _ViewType(types.Type):
    def __init__(self, array: Any) -> None:
        self.array, self.item = array, _VectorType(array.dtype)
        super().__init__(f"Vectors({array})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Any) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, WIDTH))


@register_model(_ViewType)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: Any) -> None:
        super().__init__(manager, view, [("array", view.array), ("start", types.intp)])


@intrinsic
def vectors(_: Any, array: Any, start: Any) -> Any:
    """Return `Vectors` whose item `[i, j]` is `array[i, j, start : start + WIDTH]`."""
    if not (isinstance(array, types.Array) and array.layout == "C"):
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, array, arguments[0])
        return cgutils.pack_struct(builder, arguments)

    return _ViewType(array)(array, types.intp), build


@register_jitable(forceinline=True)
def padded(length: int) -> int:
    """Round a length up to whole vectors."""
    return -(-length // WIDTH) * WIDTH


@register_jitable(forceinline=True)
def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """Return an array of zeros that begins on a cache line, so that no vector straddles two."""
    size = 1
    for length in shape:
        size *= length
    memory = np.zeros(size + _CACHE_LINE, dtype)
    first = (_CACHE_LINE - np.intp(memory.ctypes.data) % _CACHE_LINE) // memory.itemsize
    return memory[first : first + size].reshape(shape)


@register_jitable(forceinline=True)
def zeros(shape: tuple[int, ...], dtype: Any) -> Vectors:
    """Return new `Vectors` of this shape."""
    return vectors(aligned_zeros(shape + (WIDTH,), dtype), 0)  # noqa: RUF005


@intrinsic
def zero(_: Any, like: Any) -> Any:
    """Return a vector of zeros, or of False, of the type of the items of some `Vectors`."""

    def build(context: Any, *_: Any) -> Any:
        return ir.Constant(context.get_value_type(like.item), None)

    return like.item(like), build


@intrinsic
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen` in the lanes where `condition` holds, and `other` in the rest."""
    dtype = _common_dtype(chosen, other)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        triples = zip(arguments, signature.args, (types.boolean, dtype, dtype), strict=True)
        return builder.select(*(_convert(context, builder, *triple) for triple in triples))

    return _VectorType(dtype)(condition, chosen, other), build


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """Return the square root of each lane."""
    return vector(vector), lambda _, builder, __, values: _call("sqrt", builder, *values)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call("vector.reduce.fadd", builder, arguments[0].type.element(0), *arguments)

    return vector.dtype(vector), build


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    """Return whether a comparison holds in any lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.is_not_null(builder, builder.bitcast(arguments[0], ir.IntType(WIDTH)))

    return types.boolean(condition), build


@type_callable(operator.getitem)
def _type_load(_: Any) -> Any:
    return lambda view, index: view.item if isinstance(view, _ViewType) else None


@lower_builtin(operator.getitem, _ViewType, types.Any)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    stored = builder.load(_address(context, builder, signature, arguments), align=1)
    # An array has a byte for each boolean, and a vector a bit. Other types stay as they are.
    return builder.trunc(stored, context.get_value_type(signature.return_type))


@type_callable(operator.setitem)
def _type_store(_: Any) -> Any:
    return lambda view, index, value: types.void if isinstance(view, _ViewType) else None


@lower_builtin(operator.setitem, _ViewType, types.Any, types.Any)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    address, (view, _, kind) = _address(context, builder, signature, arguments), signature.args
    vector = _convert(context, builder, arguments[2], kind, view.item.dtype)
    builder.store(builder.zext(vector, address.type.pointee), address, align=1)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point at the item of the view `arguments[0]` that `arguments[1]` indexes."""
    (view, kinds), index = signature.args[:2], arguments[1]
    parts = context.make_helper(builder, view, arguments[0])
    if isinstance(kinds, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, index), kinds, strict=True))
    else:
        pairs = [(index, kinds)]
    indices = [*(context.cast(builder, *pair, types.intp) for pair in pairs), parts.start]
    array = context.make_array(view.array)(context, builder, parts.array)
    first = cgutils.get_item_pointer(context, builder, view.array, array, indices)
    lane = context.get_data_type(view.item.dtype)
    return builder.bitcast(first, ir.VectorType(lane, WIDTH).as_pointer())


def _common_dtype(*operands: Any) -> Any:
    """The precision of the vectors among the operands; None if there are none, or they differ."""
    dtypes = {each.dtype for each in operands if isinstance(each, _VectorType)}
    return dtypes.pop() if len(dtypes) == 1 else None


def _convert(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """Turn a number, or a vector of any precision, into a vector of `dtype`."""
    wanted = context.get_value_type(_VectorType(dtype))
    if not isinstance(kind, _VectorType):
        lane, blank = context.cast(builder, value, kind, dtype), ir.Constant(wanted, None)
        first = builder.insert_element(blank, lane, _LANE_INDEX(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(_LANE_INDEX, WIDTH)(None))
    if kind.dtype == dtype:
        return value
    return (builder.fpext if kind.dtype < dtype else builder.fptrunc)(value, wanted)


def _call(name: str, builder: Any, *values: Any) -> Any:
    """Call a function of LLVM's that ends with a vector, and returns its first argument's type."""
    full_name = f"llvm.{name}.v{WIDTH}{values[-1].type.element.intrinsic_name}"
    signature = ir.FunctionType(values[0].type, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(function, values, fastmath=["reassoc", "nsz"])


def _define_unary(function: Any, emit: Callable[..., Any]) -> None:
    """Give a function of one vector the meaning `emit(builder, vector)`."""
    type_callable(function)(lambda _: lambda value: value if _common_dtype(value) else None)
    lower_builtin(function, _VectorType)(lambda _, builder, __, values: emit(builder, *values))


def _define_binary(name: str, emit: Callable[..., Any], result: Any = None) -> None:
    """Give a function of `operator` the meaning `emit(builder, *vectors)`."""

    def infer(first: Any, second: Any) -> Any:
        dtype = _common_dtype(first, second)
        return _VectorType(result or dtype) if dtype else None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs, dtype = zip(arguments, signature.args, strict=True), _common_dtype(*signature.args)
        return emit(builder, *(_convert(context, builder, *pair, dtype) for pair in pairs))

    type_callable(getattr(operator, name))(lambda _: infer)
    for kinds in [
        (_VectorType, types.Any),
        (types.Number, _VectorType),
        (types.Boolean, _VectorType),
    ]:
        lower_builtin(getattr(operator, name), *kinds)(build)


def _compare(symbol: str, builder: Any, first: Any, second: Any) -> Any:
    return builder.fcmp_ordered(symbol, first, second)


_define_unary(operator.invert, lambda builder, vector: builder.xor(vector, vector.type(True)))
_define_unary(abs, partial(_call, "fabs"))
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_binary(_name, getattr(ir.IRBuilder, _instruction))
    _define_binary(f"i{_name}", getattr(ir.IRBuilder, _instruction))
for _name in ("and_", "or_", "xor"):
    _define_binary(_name, getattr(ir.IRBuilder, _name))
    _define_binary(f"i{_name.rstrip('_')}", getattr(ir.IRBuilder, _name))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define_binary(_name, partial(_compare, _symbol), types.boolean)
