"""Teaches Numba a vector type, so that code written for one item runs on many in step.

Numbers promote exactly as Numba's scalars do, so the CPU computes what a CUDA thread does.
Indexing an array with lanes gathers or scatters, without wrapping negative indices.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_cast, models, overload, register_model
from numba.np.arrayobj import populate_array

from gpuprof.kernels.lanes import any_lane, cast, fetch, stow, where

INDEX = ir.IntType(32)


class Lanes(types.Type):
    """`width` numbers in SIMD registers."""

    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = types.unliteral(element), width
        super().__init__(f"Lanes({self.element}, {width})")

    def unify(self, context: Any, other: Any) -> Any:
        element = context.unify_pairs(self.element, _element(other))
        return None if element is None else Lanes(element, self.width)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.unify(context, other) == self else None


class LaneArray(types.Type):
    """A scratch array on the stack, whose entries are lanes."""

    def __init__(self, entry: Lanes) -> None:
        self.entry = entry
        super().__init__(f"LaneArray({entry})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


@register_model(LaneArray)
class _LaneArrayModel(models.PrimitiveModel):
    def __init__(self, manager: Any, array: LaneArray) -> None:
        super().__init__(manager, array, manager.lookup(array.entry).get_value_type().as_pointer())


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, Lanes) else types.unliteral(kind)


def _width(*kinds: Any) -> int:
    return max((kind.width for kind in kinds if isinstance(kind, Lanes)), default=0)


def _splat(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, INDEX(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(INDEX, width), None))


@lower_cast(types.Number, Lanes)
@lower_cast(types.Boolean, Lanes)
@lower_cast(Lanes, Lanes)
def _convert(context: Any, builder: Any, source: Any, target: Lanes, value: Any) -> Any:
    if not isinstance(source, Lanes):
        return _splat(builder, context.cast(builder, value, source, target.element), target.width)
    old, new, vector = source.element, target.element, context.get_value_type(target)
    if old == new:
        return value
    if isinstance(old, types.Float):
        if isinstance(new, types.Integer):
            return builder.fptosi(value, vector)
        return (builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc)(value, vector)
    signed = getattr(old, "signed", False)
    if isinstance(new, types.Float):
        return (builder.sitofp if signed else builder.uitofp)(value, vector)
    if vector.element.width < value.type.element.width:
        return builder.trunc(value, vector)
    return (builder.sext if signed else builder.zext)(value, vector)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, *values: _call(
        builder, f"llvm.{name}.{_suffix(values[0].type)}", values[0].type, *values
    )


def _extreme(compare: Callable[..., Any]) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(compare(builder, a, b), a, b)


def _comparison(symbol: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    real = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return (
        lambda builder, a, b: real(builder, symbol, a, b),
        lambda builder, a, b: builder.icmp_signed(symbol, a, b),
    )


def _elementwise(function: Any, on_floats: Any, on_integers: Any, arity: int = 2) -> None:
    """Extends `function` to lanes, given the instruction for each kind of number."""

    @intrinsic
    def apply(typing: Any, operands: Any) -> Any:
        width, elements = _width(*operands), [_element(kind) for kind in operands]
        scalar = typing.resolve_function_type(typing.resolve_value_type(function), elements, {})
        compares = scalar.return_type == types.boolean
        common = Lanes(typing.unify_types(*elements) if compares else scalar.return_type, width)
        emit = on_floats if isinstance(common.element, types.Float) else on_integers

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(operands, cgutils.unpack_tuple(builder, values[0]), strict=True)
            return emit(builder, *(_convert(context, builder, k, common, v) for k, v in pairs))

        return Lanes(scalar.return_type, width)(operands), generate

    if arity == 1:
        overload(function)(lambda a: (lambda a: apply((a,))) if _width(a) else None)
    else:
        overload(function)(lambda a, b: (lambda a, b: apply((a, b))) if _width(a, b) else None)


for _name, _on_floats, _on_integers in [
    ("add", ir.IRBuilder.fadd, ir.IRBuilder.add),
    ("sub", ir.IRBuilder.fsub, ir.IRBuilder.sub),
    ("mul", ir.IRBuilder.fmul, ir.IRBuilder.mul),
    ("truediv", ir.IRBuilder.fdiv, None),
    ("and", None, ir.IRBuilder.and_),
    ("or", None, ir.IRBuilder.or_),
]:
    _elementwise(getattr(operator, f"__{_name}__"), _on_floats, _on_integers)
    _elementwise(getattr(operator, f"__i{_name}__"), _on_floats, _on_integers)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _elementwise(getattr(operator, _name), *_comparison(_symbol))
_elementwise(min, *map(_extreme, _comparison("<")))
_elementwise(max, *map(_extreme, _comparison(">")))
_elementwise(operator.neg, ir.IRBuilder.fneg, ir.IRBuilder.neg, arity=1)
_elementwise(abs, _llvm("fabs"), lambda builder, a: _llvm("smax")(builder, a, builder.neg(a)), 1)
_elementwise(math.sqrt, _llvm("sqrt"), None, arity=1)


@intrinsic
def _select(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    width = _width(condition, chosen, otherwise)
    result = Lanes(typing.unify_types(_element(chosen), _element(otherwise)), width)
    signature = result(Lanes(types.boolean, width), result, result)
    return signature, lambda context, builder, signature, values: builder.select(*values)


@intrinsic
def _any(typing: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(condition.width)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))

    return types.boolean(condition), generate


@intrinsic
def _cast(typing: Any, value: Any, dtype: Any) -> Any:
    result = Lanes(dtype.instance_type, value.width)
    return result(value, dtype), lambda context, builder, signature, values: _convert(
        context, builder, value, result, values[0]
    )


@overload(where)
def _where(condition, chosen, otherwise):  # type: ignore[no-untyped-def]
    if _width(condition, chosen, otherwise):
        return lambda condition, chosen, otherwise: _select(condition, chosen, otherwise)
    return lambda condition, chosen, otherwise: chosen if condition else otherwise


overload(any_lane)(lambda c: (lambda c: _any(c)) if _width(c) else (lambda c: c))
overload(cast)(lambda v, t: (lambda v, t: _cast(v, t)) if _width(v) else (lambda v, t: t(v)))


def _indices(index: Any) -> tuple[Any, ...]:
    return tuple(index) if isinstance(index, types.BaseTuple) else (index,)


def _entry(array: Any, index: Any) -> Lanes | None:
    """The type of `array[index]` where that involves lanes."""
    if isinstance(array, LaneArray):
        return array.entry
    width = _width(*_indices(index))
    return Lanes(array.dtype, width) if width and isinstance(array, types.Array) else None


def _access(context: Any, builder: Any, kinds: Any, values: Any, stored: Any = None) -> Any:
    """Loads `array[index]`, or stores to it."""
    (array, index), entry = kinds[:2], _entry(*kinds[:2])
    assert entry is not None
    if isinstance(array, LaneArray):
        slot = builder.gep(values[0], [context.cast(builder, values[1], index, types.intp)])
        return builder.load(slot) if stored is None else builder.store(stored, slot)

    view = context.make_array(array)(context, builder, values[0])
    offsets = Lanes(types.intp, entry.width)
    along = [values[1]]
    if isinstance(index, types.BaseTuple):
        along = cgutils.unpack_tuple(builder, values[1])
    address = _splat(builder, builder.ptrtoint(view.data, cgutils.intp_t), entry.width)
    strides = cgutils.unpack_tuple(builder, view.strides)
    for kind, position, stride in zip(_indices(index), along, strides, strict=True):
        position = _convert(context, builder, kind, offsets, position)
        address = builder.add(address, builder.mul(position, _splat(builder, stride, entry.width)))

    # One scalar access a lane: as fast as the gather instruction, and on every processor.
    result = ir.Constant(context.get_value_type(entry), ir.Undefined)
    for lane in map(INDEX, range(entry.width)):
        pointer = builder.inttoptr(builder.extract_element(address, lane), view.data.type)
        if stored is None:
            loaded = context.unpack_value(builder, array.dtype, pointer)
            result = builder.insert_element(result, loaded, lane)
        else:
            context.pack_value(builder, array.dtype, builder.extract_element(stored, lane), pointer)
    return result


@intrinsic
def _load(typing: Any, array: Any, index: Any) -> Any:
    entry: Any = _entry(array, index)
    return entry(array, index), lambda context, builder, signature, values: _access(
        context, builder, signature.args, values
    )


@intrinsic
def _store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = _convert(context, builder, value, _entry(array, index), values[2])
        _access(context, builder, signature.args, values, stored)
        return context.get_dummy_value()

    return types.none(array, index, value), generate


overload(operator.getitem)(lambda a, i: (lambda a, i: _load(a, i)) if _entry(a, i) else None)
overload(operator.setitem)(
    lambda a, i, v: (lambda a, i, v: _store(a, i, v)) if _entry(a, i) else None
)


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Of as many vectors as each has lanes, by swapping ever smaller blocks."""
    width, vectors = len(vectors), [*vectors]
    for size in (width >> level for level in range(1, width.bit_length())):
        lower = [width + lane - size if lane & size else lane for lane in range(width)]
        masks = [lower, [lane + size for lane in lower]]
        for row in (row for row in range(width) if not row & size):
            pair = vectors[row], vectors[row + size]
            vectors[row], vectors[row + size] = (
                builder.shuffle_vector(*pair, ir.Constant(ir.VectorType(INDEX, width), mask))
                for mask in masks
            )
    return vectors


def _square_copy(inwards: bool) -> Any:
    """Copies as many values as there are lanes, between each lane's run and a scratch array."""

    @intrinsic
    def copy(typing: Any, array: Any, start: Any, scratch: Any, at: Any) -> Any:
        stored = Lanes(array.dtype, start.width)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = context.make_array(array)(context, builder, values[0]).data
            lanes, vector = range(start.width), context.get_value_type(stored).as_pointer()
            firsts = (builder.extract_element(values[1], INDEX(lane)) for lane in lanes)
            places = (builder.gep(data, [builder.add(first, values[3])]) for first in firsts)
            runs = [builder.bitcast(place, vector) for place in places]
            slots = [
                builder.gep(values[2], [builder.add(values[3], cgutils.intp_t(n))]) for n in lanes
            ]
            if inwards:
                columns = _transposed(builder, [builder.load(run, align=1) for run in runs])
                for slot, column in zip(slots, columns, strict=True):
                    builder.store(_convert(context, builder, stored, scratch.entry, column), slot)
            else:
                held = (builder.load(slot) for slot in slots)
                columns = [_convert(context, builder, scratch.entry, stored, c) for c in held]
                for run, row in zip(runs, _transposed(builder, columns), strict=True):
                    builder.store(row, run, align=1)
            return context.get_dummy_value()

        return types.none(array, start, scratch, types.intp), generate

    return copy


_fetch_square, _stow_square = _square_copy(True), _square_copy(False)


def _unannotated(function: Any) -> Any:
    """Numba wants an implementation's signature to match its overload's."""
    return type(function)(function.__code__, function.__globals__)


@overload(fetch)
def _fetch(array, start, count, scratch):  # type: ignore[no-untyped-def]
    def in_squares(array, start, count, scratch):  # type: ignore[no-untyped-def]
        for at in range(0, count - width + 1, width):
            _fetch_square(array, start, scratch, at)
        for index in range(count - count % width, count):
            scratch[index] = array[start + index]

    return in_squares if (width := _width(start)) else _unannotated(fetch)


@overload(stow)
def _stow(scratch, count, array, start):  # type: ignore[no-untyped-def]
    def in_squares(scratch, count, array, start):  # type: ignore[no-untyped-def]
        for at in range(0, count - width + 1, width):
            _stow_square(array, start, scratch, at)
        for index in range(count - count % width, count):
            array[start + index] = scratch[index]

    return in_squares if (width := _width(start)) else _unannotated(stow)


def items(width: int) -> Any:
    """`items(first, last)`: `width` consecutive items, the last repeated to fill spare lanes."""

    @intrinsic
    def consecutive(typing: Any, first: Any, last: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if width == 1:
                return values[0]
            first, last = (_splat(builder, value, width) for value in values)
            steps = ir.Constant(first.type, list(range(width)))
            return _llvm("smin")(builder, builder.add(first, steps), last)

        result = types.intp if width == 1 else Lanes(types.intp, width)
        return result(types.intp, types.intp), generate

    return consecutive


def stack_scratch(width: int) -> Any:
    """The CPU's `Scratch`. On the stack, LLVM knows that nothing else points into it."""

    @intrinsic(prefer_literal=True)
    def scratch(typing: Any, size: Any, dtype: Any) -> Any:
        if not isinstance(size, types.IntegerLiteral):
            return None
        element = dtype.instance_type
        result = types.Array(element, 1, "C") if width == 1 else LaneArray(Lanes(element, width))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            entry = context.get_data_type(element if width == 1 else result.entry)
            memory = cgutils.alloca_once(builder, entry, size=size.literal_value)
            if width > 1:
                return memory
            view = context.make_array(result)(context, builder)
            step = cgutils.intp_t(context.get_abi_sizeof(entry))
            shape = [cgutils.intp_t(size.literal_value)]
            populate_array(view, memory, shape, [step], step, None)
            return view._getvalue()

        return result(size, dtype), generate

    return scratch
