"""What a model keeps between answers, for as long as its weights stay the same."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from torch_geometric_gcl.models.base import Model

T = TypeVar('T')


class ServedModel(Model):
    _kept: dict[str, Any] | None = None

    def serve(self) -> Self:
        r"""Sets evaluation mode, and from now on computes the vectors anew only when a
        parameter or a buffer has changed. As for autograd, an edit through :obj:`.data`
        is not noticed. :meth:`train`, :meth:`eval`, :meth:`to` and
        :meth:`load_state_dict` end this."""
        self.eval()._kept = {}
        return self

    @contextmanager
    def _keeping(self) -> Iterator[None]:
        """Within one answer, the weights do not change, served or not."""
        fresh = [
            m for m in self.modules() if isinstance(m, ServedModel) and m._kept is None
        ]
        for model in fresh:
            model._kept = {}
            model._once('sketch', lambda: None)  # One answer would not repay it.
        try:
            yield
        finally:
            for model in fresh:
                model._kept = None

    def _once(self, name: str, compute: Callable[[], T]) -> T:
        if self._kept is None:
            return compute()
        state = [
            (id(x), x.is_inference() or x._version)
            for part in self.modules()
            for x in (*part._parameters.values(), *part._buffers.values())
            if x is not None
        ]
        if self._kept.get('state') != state:
            self._kept = {'state': state}
        if name not in self._kept:
            self._kept[name] = compute()
        return self._kept[name]

    def train(self, mode: bool = True) -> Self:
        self._kept = None
        return super().train(mode)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        self._kept = None
        return super()._apply(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._kept = None
        super()._load_from_state_dict(*args, **kwargs)
