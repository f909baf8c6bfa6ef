"""The Triton back end without a GPU: its host code runs up to each launch, and the
values come from the C++ kernels."""

from torch_geometric_gcl.ops import dispatch
from torch_geometric_gcl.ops.backends import cpp
from torch_geometric_gcl.ops.backends import triton as backend


def install(device_type, launch, on_host=lambda kernel: kernel):
    """`launch` stands in for each launch, and `on_host` adapts a C++ kernel."""

    def dry(host_code, kernel):
        def run(*args, **options):
            host_code(*args, **options)
            return kernel(*args, **options)

        return run

    for name in backend.__all__:
        setattr(backend, name, dry(getattr(backend, name), on_host(getattr(cpp, name))))
    backend.runtime.launch = lambda kernel, grid, *args, **options: (
        0 in grid or launch(kernel, grid, *args, **options)
    )
    dispatch.NATIVE[device_type] = 'triton'
