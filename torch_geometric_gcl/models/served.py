"""What a model keeps between answers, for as long as its weights stay the same."""

from collections.abc import Callable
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
        if self._kept is None:
            self.eval()._kept = {}
        return self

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
        kept = self._kept  # If `compute` changes the state, this is dropped whole.
        if name not in kept:
            kept[name] = compute()
        return kept[name]

    def train(self, mode: bool = True) -> Self:
        self._kept = None
        return super().train(mode)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        self._kept = None
        return super()._apply(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._kept = None
        super()._load_from_state_dict(*args, **kwargs)
