"""A device that is not the CPU, for a machine that has no other. Its tensors keep their
values on the host, and follow CUDA's rules: they mix with no tensor or generator of the
CPU, and NumPy cannot read them. As on `mps`, none may be of float64.

Registering it changes the whole process, so `python second_device.py MODEL...` runs
each model's life on it, and leaves the run's folder and its answers.
"""

import json
import sys
import warnings
from pathlib import Path

import dry_kernels
import torch
from torch.utils import backend_registration as registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

import torch_geometric_gcl as gcl
from torch_geometric_gcl._utils import devices
from torch_geometric_gcl.recommenders import baselines
from torch_geometric_gcl.recommenders.blend import learning

KIND, CPU = 'other', torch.device('cpu')
INDEXING = ('index', 'index_put', 'index_put_', '_index_put_impl_')
FILLING = ('where', 'masked_fill', 'fill', 'index_fill', 'floor_divide', 'rsub')


class DeviceModule(registration._DummyBackendModule):
    get_amp_supported_dtype = staticmethod(lambda: [torch.float16, torch.bfloat16])
    get_rng_state = staticmethod(lambda *_: torch.get_rng_state())
    set_rng_state = synchronize = staticmethod(lambda *_: None)


registration._setup_privateuseone_for_python_backend(KIND, DeviceModule())
DEVICE = torch.device(KIND, 0)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        assert held.dtype != torch.float64, f'{DEVICE} has no float64'
        layout = {'dispatch_layout': True}
        if held.layout == torch.strided:
            layout = {'strides': held.stride(), 'storage_offset': held.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=DEVICE, **layout
        )
        self.held = held
        return self

    def __repr__(self):
        return f'Remote({self.held})'

    def __format__(self, spec):
        return format(self.held, spec)

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def tolist(self):
        return self.held.tolist()

    def numpy(self):
        raise TypeError(f'NumPy cannot read a tensor on {DEVICE}')

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return run(op, args, kwargs or {})


class Everywhere(TorchDispatchMode):
    """It also sees the ops that make a tensor from nothing."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return run(op, args, kwargs or {})


class Generator(torch.Generator):
    homes = {}  # noqa: RUF012 - By address, since an op gets another wrapper.

    def __new__(cls, device='cpu'):
        self = super().__new__(cls)
        cls.homes[self._cdata] = DEVICE if torch.device(device).type == KIND else CPU
        return self

    def __init__(self, device='cpu'):
        pass

    @property
    def device(self):
        return self.homes[self._cdata]


def tree_map_only(kind, function, tree):
    """Torch's own takes most of the time of a small op."""
    if isinstance(tree, kind):
        return function(tree)
    if isinstance(tree, dict):
        return {key: tree_map_only(kind, function, x) for key, x in tree.items()}
    if isinstance(tree, list | tuple) and not isinstance(tree, torch.Size):
        make = getattr(tree, '_make', type(tree))
        return make([tree_map_only(kind, function, x) for x in tree])
    return tree


def tree_leaves(tree):
    tree_map_only((torch.Tensor, torch._C.Generator), (leaves := []).append, tree)
    return leaves


def held(tree):
    return tree_map_only(
        (Remote, torch.device), lambda x: getattr(x, 'held', CPU), tree
    )


def remote(tree):
    return tree_map_only(torch.Tensor, Remote, tree)


def refuse_mixing(op, args, strangers):
    """CUDA takes indices from the host, and scalars where they are only read."""
    name = op._schema.name.partition('::')[2]
    if name in INDEXING and isinstance(args[0], Remote):
        strangers = [x for x in strangers if all(x is not index for index in args[1])]
    if (
        torch.Tag.pointwise in op.tags
        or name.rstrip('_') in (*FILLING, 'index_put', '_index_put_impl')
        or name.startswith(('_foreach', '__'))
    ):
        is_written = op._schema.is_mutable or name in INDEXING
        strangers = [x for x in strangers if x.dim() or (is_written and x is args[0])]
    if strangers and name != 'copy_':
        raise RuntimeError(f'{op} got tensors on {DEVICE} and on the CPU')


def run(op, args, kwargs):
    leaves = tree_leaves((args, kwargs))
    tensors = [x for x in leaves if torch.is_tensor(x)]
    reads = any(isinstance(x, Remote) for x in tensors)
    goal = kwargs.get('device')
    ends_here = reads if goal is None else torch.device(goal).type == KIND
    for x in leaves:
        is_generator = isinstance(x, torch._C.Generator)
        if is_generator and (Generator.homes.get(x._cdata) == DEVICE) != ends_here:
            raise RuntimeError(f'{op} got a generator of another device')
    if not (reads or ends_here):
        return op(*args, **kwargs)
    if op.namespace == 'prim':
        return args[0].held.layout
    if reads:
        refuse_mixing(op, args, [x for x in tensors if not isinstance(x, Remote)])
    if op.namespace == 'torch_geometric_gcl':  # Its body must run on the device too.
        with Everywhere():
            body = torch._library.custom_ops.OPDEFS[op._schema.name]._init_fn
            return body(*args, **kwargs)

    out = op(*held(args), **held(kwargs))
    if torch.Tag.inplace_view in op.tags:
        return return_and_correct_aliasing(op, args, kwargs, remote(out))
    if op._schema.is_mutable:
        given = {id(held(x)): x for x in tensors}
        return tree_map_only(
            torch.Tensor, lambda x: given[id(x)] if id(x) in given else Remote(x), out
        )
    return remote(out) if ends_here else out


def through_the_host(function):
    def call(*args, **options):
        places = {
            isinstance(x, Remote) for x in tree_leaves(args) if torch.is_tensor(x)
        }
        assert len(places) == 1, f'{function.__name__} got tensors on two devices'
        out = function(*held(args), **held(options))
        return remote(out) if places.pop() else out

    return call


def launch(kernel, grid, *args, **options):
    assert all(isinstance(x, Remote) for x in args if torch.is_tensor(x)), kernel
    assert max(grid[1:], default=0) < 2**16, grid


def check_rules():
    x = torch.ones(2, device=DEVICE)
    for breach in (
        lambda: x + torch.ones(2),
        lambda: torch.ones(2)[x.long()],
        lambda: torch.rand(2, device=DEVICE, generator=torch.Generator()),
        x.numpy,
    ):
        try:
            breach()
        except (RuntimeError, TypeError):
            continue
        raise AssertionError('The device has let a breach of its rules pass')


def live(name):
    cls = gcl.models.ZOO.get(name, gcl.models.RankingModel)
    data = gcl.datasets.Demo(cls.task.name, num_users=40, num_items=60)[0]
    options = {'out': name, 'device': DEVICE, 'progress': False, 'batch_size': 256}
    if name == 'MultiViewGCL':
        data['user', 'knows', 'user'].edge_index = torch.randint(40, (2, 60))
        data['item'].x = torch.randn(data['item'].num_nodes, 4)
    if name in ('Auto', 'SoftmaxGCL', 'MultiViewGCL'):  # This device has no autocast.
        options['precision'] = 'float32'
    if name == 'Auto':
        options['decay_epochs'] = 1
    elif name != 'XSimGCL':  # The later fits would only repeat the first.
        options |= {'refit': False, 'batch_size': 1024}
    gcl.train(name, data, epochs=1, **options)
    gcl.train(name, data, epochs=1 if name == 'Auto' else 2, resume=True, **options)
    served = gcl.Run.load(name, device=DEVICE)
    assert served.model.device == DEVICE
    lines = served.recommend(served.users[:3], 5)
    served.measures()
    if served.model.takes_histories:
        served.explain(lines[0].item, lines[0].user)
        served.recommend(history=[line.item for line in lines[:2]])
    if served.model.has_vectors:
        served.similar(lines[0].item)
    if not isinstance(served.model, gcl.models.RatingModel):
        served.export(f'{name}/vectors')
    Path(f'{name}.json').write_text(json.dumps([line.score for line in lines]))


if __name__ == '__main__':
    torch.set_num_threads(1)
    devices.WITHOUT_FLOAT64 = (KIND,)
    torch._C._set_only_lift_cpu_tensors(True)
    torch.Generator, torch.sparse.mm = Generator, through_the_host(torch.sparse.mm)
    baselines.SHARE = 0  # The models that a run is scored beside have their own turn.
    learning.FINAL = learning.TRIAL = 3, 16
    dry_kernels.install(KIND, launch, through_the_host)
    with (
        Everywhere(),
        torch.autograd.set_multithreading_enabled(False),
        warnings.catch_warnings(action='ignore'),
    ):
        warnings.filterwarnings('error', 'The Triton kernel')
        check_rules()
        for name in sys.argv[1:]:
            live(name)
