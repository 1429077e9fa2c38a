"""Turns torch code into an ONNX graph for any number of rows, or says what stands in the way."""

import builtins
import io
import logging
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from functools import partial
from typing import Any

import onnx
import onnxscript
import torch
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from mlgym.config.user_code.sources import is_users
from mlgym.inference.export.graph import OPSET, NotExportable

op: Any = onnxscript.opset20


def traced(module: nn.Module, example: Tensor, *fixed: tuple[Tensor, ...]) -> onnx.ModelProto:
    """`example` has several rows, and further arguments have `fixed` shapes. Outputs are in the module's order."""
    with _quietly(), torch.no_grad():
        program = _captured(module, example, *fixed)
        _require_any_rows(program)
        try:
            converted = torch.onnx.export(program, opset_version=OPSET, verbose=False, custom_translation_table=_EXACT)
        except torch.onnx.OnnxExporterError as error:
            raise NotExportable(f"it uses an operation that torch cannot convert. {_first_line(error)}") from None
    assert converted
    return converted.model_proto


def _captured(module: nn.Module, example: Tensor, *fixed: tuple[Tensor, ...]) -> torch.export.ExportedProgram:
    """The strict way reads bytecode, and so follows a `len` wherever it is. The other copes with more of Python."""
    errors = []
    for strict in (False, True):
        try:
            with _symbolic_len(module) if not strict else ExitStack():
                shapes = ({0: torch.export.Dim.DYNAMIC}, *((None,) * len(tensors) for tensors in fixed))
                return torch.export.export(module, (example, *fixed), dynamic_shapes=shapes, strict=strict)
        except Exception as error:
            errors.append(error)
            if not _fixes_rows(error):
                break
    raise NotExportable(_obstacle(errors[0])) from None


def _require_any_rows(program: torch.export.ExportedProgram) -> None:
    """A branch on the number of rows was followed one way only, and narrows their range."""
    example = next(node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs)
    allowed = program.range_constraints[example.meta["val"].shape[0].node.expr]
    if allowed.lower > 2 or allowed.upper < 2**31 - 1:
        raise NotExportable("its Python code branches on the number of rows.")


def _fixes_rows(error: Exception) -> bool:
    return "specializ" in str(error).lower() and not isinstance(error, GuardOnDataDependentSymNode)


def _obstacle(error: Exception) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]
    where = f"\n  {frames[-1].filename}, line {frames[-1].lineno}: {frames[-1].line}" if frames else ""
    if isinstance(error, GuardOnDataDependentSymNode):
        return f"its Python code depends on a tensor's values. Use `torch.where` in place of `if`.{where}"
    if _fixes_rows(error):
        return f"its Python code depends on the number of rows, as a loop over them does.{where}"
    if "numpy" in str(error).lower():
        return f"it computes with numpy, and only torch's operations can be converted.{where}"
    return f"torch cannot follow its code. {_first_line(error)}{where}"


def _first_line(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0][:300]


@contextmanager
def _symbolic_len(module: nn.Module) -> Iterator[None]:
    """Python's `len` must give an int, which would fix the number of rows. So the modules' files get another."""

    def length(value: Any) -> int:
        return value.shape[0] if isinstance(value, Tensor) and value.ndim else builtins.len(value)

    namespaces = [getattr(function, "__globals__", {"len": None}) for function in _functions_of(module)]
    with ExitStack() as stack:
        for namespace in namespaces:
            if "len" not in namespace and not str(namespace.get("__name__")).startswith("torch."):
                namespace["len"] = length
                stack.callback(namespace.pop, "len")
        yield


def _functions_of(module: nn.Module) -> Iterator[Callable[..., Any]]:
    for part in module.modules():
        yield from (value for kind in type(part).__mro__ for value in vars(kind).values() if callable(value))
        for step in getattr(part, "post_processors", ()):
            yield step.func if isinstance(step, partial) else type(step).__call__


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter prints its graphs, and warns of packages that are not needed."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def _in_double(x: Any) -> Any:
    return op.Cast(x, to=onnx.TensorProto.DOUBLE)


def _addcmul(self: Any, tensor1: Any, tensor2: Any, value: float = 1.0) -> Any:
    """Rounded once, as torch's is. Scaling a year or a price would otherwise lose two digits."""
    product = op.Mul(
        op.Mul(_in_double(tensor1), _in_double(tensor2)), _in_double(op.Constant(value_float=float(value)))
    )
    return op.CastLike(op.Add(_in_double(self), product), self)


def _near_zero(x: Any, plain: Any, second_order: float) -> Any:
    """The series, where adding 1 would round a confident row's score away."""
    series = op.Add(x, op.Mul(op.Mul(x, x), op.CastLike(second_order, x)))
    return op.Where(op.Less(op.Abs(x), op.CastLike(1e-6, x)), series, plain)


def _log1p(self: Any) -> Any:
    x = _in_double(self)
    return op.CastLike(_near_zero(x, op.Log(op.Add(x, op.CastLike(1.0, x))), -0.5), self)


def _expm1(self: Any) -> Any:
    x = _in_double(self)
    return op.CastLike(_near_zero(x, op.Sub(op.Exp(x), op.CastLike(1.0, x)), 0.5), self)


def _squeeze(self: Any, dim: int) -> Any:
    """torch leaves an axis alone that is longer than 1, where ONNX fails."""
    is_single = len(self.shape) and self.shape[dim] == 1
    return op.Squeeze(self, op.Constant(value_ints=[dim])) if is_single else op.Identity(self)


_aten = torch.ops.aten
_EXACT: dict[Any, Any] = {
    _aten.addcmul.default: _addcmul,
    _aten.log1p.default: _log1p,
    _aten.expm1.default: _expm1,
    _aten.squeeze.dim: _squeeze,
}
