"""The vector type, its operators, and the tools that the other operations are written with."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

I1, I8, I32, I64 = (ir.IntType(width) for width in (1, 8, 32, 64))


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = types.unliteral(dtype), lanes
        super().__init__(f"{self.dtype}x{lanes}")

    @property
    def mask(self) -> Vector:
        return Vector(types.boolean, self.lanes)


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


class Emitter:
    """What an operation's IR is written with: the builder, and the call's types."""

    def __init__(self, context: Any, builder: Any, call: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.result = call.args, call.return_type

    def llvm_type(self, kind: Any) -> Any:
        return self.context.get_value_type(kind)

    def shuffle(self, first: Any, second: Any, lanes: Any) -> Any:
        lanes = list(lanes)
        return self.builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(lanes))

    def splat(self, value: Any, lanes: int) -> Any:
        one = self.builder.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
        return self.shuffle(one, one, [0] * lanes)

    def widen(self, value: Any, kind: Any, target: Any) -> Any:
        """A value as the target type: a number is cast, and repeated in every lane."""
        if isinstance(kind, Vector):
            return value
        if not isinstance(target, Vector):
            return self.context.cast(self.builder, value, kind, target)
        return self.splat(self.widen(value, kind, target.dtype), target.lanes)

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, values)

    def intrinsic(self, name: str, *values: Any) -> Any:
        """An LLVM intrinsic whose result has the type of its first argument."""
        return self.call(f"llvm.{name}.{suffix(values[0].type)}", values[0].type, *values)

    def compare(self, symbol: str, dtype: Any, left: Any, right: Any) -> Any:
        if not isinstance(dtype, types.Float):
            signed = getattr(dtype, "signed", False)
            compare = self.builder.icmp_signed if signed else self.builder.icmp_unsigned
        else:
            compare = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        return compare(symbol, left, right)


def suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return kind.intrinsic_name


def element(kind: Any) -> Any:
    return kind.dtype if isinstance(kind, Vector) else types.unliteral(kind)


def common(*kinds: Any) -> Any:
    """The one vector type among vectors and numbers; the first type if all are numbers."""
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    if not vectors:
        return types.unliteral(kinds[0])
    return vectors.pop() if len(vectors) == 1 else None


def constant(kind: Any) -> int:
    """The value of an argument that must be a literal or a module-level integer."""
    if not isinstance(kind, types.IntegerLiteral):
        raise TypingError("a lane count or position must be a literal, not a computed value")
    return kind.literal_value


def _define(key: Any, result: Callable[..., Any], emit: Callable[..., Any], *patterns: Any) -> None:
    class Template(AbstractTemplate):
        prefer_literal = True

        def generic(self, kinds: Any, keywords: Any) -> Any:
            kind = result(*kinds)
            return None if kind is None else signature(kind, *kinds)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        value = emit(Emitter(context, builder, call), *values)
        return context.get_dummy_value() if call.return_type == types.void else value

    Template.key = key
    infer_global(key, types.Function(Template))
    for pattern in patterns:
        lower_builtin(key, *pattern)(lower)


def operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Defines an operation for kernels. `result` maps its argument types to its result type."""

    def define(emit: Callable[..., Any]) -> Any:
        @functools.wraps(emit)
        def key(*arguments: Any) -> Any:
            raise TypeError(f"{emit.__name__} runs only inside a kernel")

        _define(key, result, emit, [types.VarArg(types.Any)])
        return key

    return define


def _operator(keys: list[Any], apply: Callable[..., Any], is_comparison: bool = False) -> None:
    def result(*kinds: Any) -> Any:
        kind = common(*kinds)
        if not isinstance(kind, Vector):
            return None
        return kind.mask if is_comparison else kind

    def emit(e: Emitter, *values: Any) -> Any:
        kind = common(*e.kinds)
        pairs = zip(values, e.kinds, strict=True)
        return apply(e, kind.dtype, *(e.widen(value, given, kind) for value, given in pairs))

    patterns = [(Vector,), (Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for key in keys:
        _define(key, result, emit, *patterns)


def _instruction(for_floats: str, for_signed: str, for_unsigned: str) -> Callable[..., Any]:
    def apply(e: Emitter, dtype: Any, *values: Any) -> Any:
        name = for_signed if getattr(dtype, "signed", False) else for_unsigned
        return getattr(e.builder, for_floats if isinstance(dtype, types.Float) else name)(*values)

    return apply


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda e, dtype, left, right: e.compare(symbol, dtype, left, right)


for _keys, _names in [
    ([operator.add, operator.iadd], ("fadd", "add", "add")),
    ([operator.sub, operator.isub], ("fsub", "sub", "sub")),
    ([operator.mul, operator.imul], ("fmul", "mul", "mul")),
    ([operator.truediv, operator.itruediv], ("fdiv", "", "")),
    ([operator.and_, operator.iand], ("", "and_", "and_")),
    ([operator.or_, operator.ior], ("", "or_", "or_")),
    ([operator.xor, operator.ixor], ("", "xor", "xor")),
    ([operator.lshift], ("", "shl", "shl")),
    ([operator.rshift], ("", "ashr", "lshr")),
    ([operator.neg], ("fneg", "neg", "neg")),
    ([operator.invert], ("", "not_", "not_")),
]:
    _operator(_keys, _instruction(*_names))  # type: ignore[arg-type]

for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _operator([getattr(operator, _name)], _comparison(_symbol), is_comparison=True)
