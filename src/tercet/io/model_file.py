"""Saving and loading models. Loading runs no code from the file and trusts no index in it."""

import json
import os
from typing import Any

import tercet
from tercet.core.estimator import Estimator
from tercet.data.stored import require
from tercet.io.atomic import atomic_write
from tercet.io.model_container import ModelFileError, pack, unpack
from tercet.io.model_state import MAX_DEPTH, Decoder, Encoder

MAX_VALUES = 1 << 23


def _check_value_count(description: bytes) -> None:
    """An upper bound that costs no parsing, which takes many times the text's own memory."""
    if sum(map(description.count, b",[{")) > MAX_VALUES:
        raise ModelFileError(f"its description is past the limit of {MAX_VALUES} values")


def save(model: Any, path: str | os.PathLike[str], about: dict[str, Any] | None = None) -> None:
    """Writes a fitted model, with an optional JSON dict. If it fails, `path` is as it was."""
    name, encoder = type(model).__name__, Encoder()
    if isinstance(model, Estimator):
        model._require_fitted()
    elif not hasattr(model, "fit"):
        raise TypeError(f"save takes a fitted model and then a path, not a {name} first")
    if not isinstance(about, dict | None):
        raise TypeError(f"about must be a dict, not a {type(about).__name__}")
    try:
        content = {"model": encoder.encode(model, name), "schemas": encoder.schemas}
        content = {"release": tercet.__version__, "about": about or {}, **content}
        description = json.dumps(content, separators=(",", ":")).encode()
        _check_value_count(description)
        pieces = pack(description, encoder.arrays.finish())
    except ValueError as error:
        raise ModelFileError(f"Cannot save this {name}: {error}") from None
    with atomic_write(path) as file:
        file.writelines(pieces)


def load(path: str | os.PathLike[str]) -> Any:
    """The model in a file. Raises `ModelFileError` if it is truncated, altered or too new."""
    return load_with_about(path)[0]


def load_with_about(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any]]:
    """The model in a file, and the dict that was saved beside it."""
    with open(path, "rb") as file:
        try:
            return _decode(*unpack(file))
        except ModelFileError as error:
            fault = str(error)
        except RecursionError:
            fault = f"it is past the limit of {MAX_DEPTH} levels of nesting"
        except MemoryError:
            fault = "it needs more memory than there is"
        except OSError, ImportError:
            raise
        except Exception as error:  # a value of the wrong type can fail in any way
            fault = f"it is invalid ({str(error)[:300]!r})"
    raise ModelFileError(f"Cannot load {os.fspath(path)}: {fault}")


def _decode(description: bytes, arrays: Any) -> tuple[Any, dict[str, Any]]:
    _check_value_count(description)
    content = json.loads(description)
    model = Decoder(arrays, content["schemas"]).decode(content["model"])
    require(isinstance(model, Estimator) and model.__sklearn_is_fitted__(), "no fitted model")
    require(isinstance(content["about"], dict), "about is not a dict")
    return model, content["about"]
