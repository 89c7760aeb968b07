"""A pretend GPU: its tensors say cuda:0, hold real CPU values, and refuse what CUDA refuses.

    with pretend_gpu() as gpu:
        ending.predict(model, image, device="cuda")
    gpu.waits.total()

It shows that work is sent to the device correctly, and counts what would cost time on a real one.
It says nothing of a real GPU's kernels or speed.
"""

import contextlib
import functools
import sys
import threading
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

from napari_ending.core.runtime import devices
from napari_ending.core.runtime.devices import CPU, GPU_LOCK

aten = torch.ops.aten

_INDEXING = {"index", "index_put_", "index_put", "_index_put_impl_"}
_READING_A_VALUE = {"_local_scalar_dense", "item", "is_nonzero", "equal"}
_SIZED_BY_THE_DATA = {"nonzero", "bincount", "masked_select"}
_ALLOCATING = {"empty", "empty_like", "empty_strided"}


class Gpu:
    """What has been asked of the pretend GPU.

    Attributes:
        operators: How often each ran, by its name and the type of its first argument.
        waits: How often the host would have waited, by the line that made it.
        uploads: The shape of each tensor that was sent.
        tensors: Those that are still alive.
        unlocked: Lines that used the GPU without holding its lock.
        fault: Called with each operator and its result. It may raise, or change the result.
            It must not raise within a backward pass, where torch would abort the process.
    """

    def __init__(self, device):
        self.device, self.fault = device, None
        self.tensors = weakref.WeakValueDictionary()
        self.forget()

    def forget(self):
        self.operators, self.waits, self.uploads, self.unlocked = Counter(), Counter(), [], set()


_gpu = Gpu(CPU)


class _OnGpu(torch.Tensor):
    """A tensor that claims to be on the GPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        self = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=_gpu.device, **layout
        )
        self.held = held
        _gpu.tensors[id(held)] = held
        return self

    def __repr__(self):
        return f"OnGpu({self.held!r})"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        raise TypeError("can't convert cuda:0 device type tensor to numpy.")

    def __tensor_flatten__(self):
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return _OnGpu(inner["held"])

    @classmethod
    def __torch_dispatch__(cls, op, _, args=(), kwargs=None):
        return _dispatch(op, args, kwargs or {})


class _Mode(TorchDispatchMode):
    """Catches the operators that make a tensor on the GPU from none that is there."""

    def __torch_dispatch__(self, op, _, args=(), kwargs=None):
        return _dispatch(op, args, kwargs or {})


def _dispatch(op, args, kwargs):
    tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
    there = [t for t in tensors if isinstance(t, _OnGpu)]
    target, name = kwargs.get("device"), op.overloadpacket.__name__
    ends_there = bool(there) if target is None else target.type == _gpu.device.type
    if not there and not ends_there and name != "to":
        return op(*args, **kwargs)
    if name not in _READING_A_VALUE and _is_composite(op):
        return _decomposed(op, args, kwargs)
    _refuse_mixed_devices(op, args, tensors, there)
    is_work = not op.is_view and name not in _ALLOCATING
    if is_work:
        _count(op, args, kwargs, ends_there)

    held_args, held_kwargs = tree_map(lambda t: getattr(t, "held", t), (args, dict(kwargs)))
    if target is not None:
        held_kwargs["device"] = CPU
    out = _compute(op, held_args, held_kwargs)
    if is_work and _gpu.fault:
        _gpu.fault(op, out)
    if name == "copy_" or (_is_in_place(name) and torch.Tag.inplace_view not in op.tags):
        return None if out is None else args[0]
    if not ends_there:
        return out
    with torch.inference_mode(args[0].is_inference()) if op.is_view else contextlib.nullcontext():
        out = tree_map(lambda t: _OnGpu(t) if isinstance(t, torch.Tensor) else t, out)
    if out is None or not there or op.is_view:
        return out
    return return_and_correct_aliasing(op, args, kwargs, out)


def _is_in_place(name):
    return name.endswith("_") and not name.endswith("__")


def _compute(op, args, kwargs):
    if op is aten.convolution.default and args[0].dtype == torch.float16:
        # A GPU adds up in float32 too, and most CPUs are very slow at anything else.
        wide = [a.float() if isinstance(a, torch.Tensor) else a for a in args]
        return op(*wide).half()
    return op(*args, **kwargs)


@functools.cache
def _is_composite(op):
    return torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd")


def _decomposed(op, args, kwargs):
    """Inference mode hands over whole the operators that are made of others."""
    keys = torch._C.DispatchKey
    with _Mode(), torch._C._PreserveDispatchKeyGuard():
        for key in (keys.Python, keys.PythonTLSSnapshot):
            torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)
        return op._op_dk(keys.CompositeImplicitAutograd, *args, **kwargs)


def _refuse_mixed_devices(op, args, tensors, there):
    name = op.overloadpacket.__name__
    here = [t for t in tensors if not isinstance(t, _OnGpu) and t.ndim]
    if name in _INDEXING:  # Indices from the CPU are allowed, but nothing else is.
        is_mixed = not isinstance(args[0], _OnGpu) or any(t is a for t in here for a in args[2:3])
    elif name == "copy_" or name.startswith("new_"):
        is_mixed = False
    else:
        is_mixed = there and (here or (_is_in_place(name) and type(args[0]) is torch.Tensor))
    if is_mixed or (there and op.namespace == "mkldnn"):
        raise RuntimeError(f"Expected all tensors to be on the same device ({op} at {_line()})")


def _count(op, args, kwargs, ends_there):
    name = op.overloadpacket.__name__
    first = next((t for t in tree_leaves(args) if isinstance(t, _OnGpu)), None)
    _gpu.operators[op.name().removeprefix("aten::"), getattr(first, "dtype", None)] += 1
    if not GPU_LOCK._is_owned():
        _gpu.unlocked.add(_line())

    must_wait = name in _READING_A_VALUE | _SIZED_BY_THE_DATA
    if name in ("_to_copy", "copy_"):
        source = args[name == "copy_"]
        if not isinstance(source, _OnGpu):
            _gpu.uploads.append(tuple(source.shape))
            must_wait = not kwargs.get("non_blocking")
        else:
            must_wait = not (isinstance(args[0], _OnGpu) and ends_there)
    elif name in _INDEXING:
        indices = [index for index in args[1] if index is not None]
        must_wait = any(i.dtype == torch.bool or not isinstance(i, _OnGpu) for i in indices)
    elif op is aten.repeat_interleave.Tensor:
        must_wait = "output_size" not in kwargs
    if must_wait:
        _gpu.waits[_line()] += 1


def _pinned(tensor):
    """As in torch, the copy has the same strides, so an expanded tensor is refused."""
    if isinstance(tensor, _OnGpu):
        raise RuntimeError("only dense CPU tensors can be pinned")
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)


def _line():
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("napari_ending"):
        frame = frame.f_back
    return f"{frame.f_globals['__name__']}:{frame.f_lineno}" if frame else "a test"


@contextlib.contextmanager
def _in_this_thread():
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    try:
        with torch.autograd.set_multithreading_enabled(False), _Mode():
            yield
    finally:
        torch._C._set_only_lift_cpu_tensors(False)


@functools.cache
def _register_a_device_type():
    """This cannot be undone, and would take the place of a real GPU in the process."""
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("pretend")
    torch.pretend.get_amp_supported_dtype = lambda: [torch.bfloat16]
    torch.pretend.empty_cache = lambda: None


@contextlib.contextmanager
def pretend_gpu(trains=False):
    """Yields a `Gpu`, which this thread and any that it starts can use.

    Autograd wants real streams for a "cuda" tensor, so one that `trains` has a type of its own.
    """
    global _gpu
    if trains:
        _register_a_device_type()
    _gpu = Gpu(torch.device("pretend" if trains else "cuda", 0))
    answers = {
        "_lazy_init": None,
        "current_device": 0,
        "device_count": 1,
        "empty_cache": None,
        "get_device_capability": (9, 0),
        "get_device_name": "Pretend",
        "is_available": True,
        "is_current_stream_capturing": False,
    }
    with contextlib.ExitStack() as stack:

        def patch(owner, name, value):
            stack.enter_context(mock.patch.object(owner, name, value))

        for name, answer in answers.items():
            patch(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch(torch.accelerator, "current_accelerator", lambda *_, **__: None)
        patch(torch.Tensor, "pin_memory", _pinned)
        patch(devices, "_LASTING_THREAD", stack.enter_context(ThreadPoolExecutor(1)))
        patch(threading.Thread, "run", _in_this_thread()(threading.Thread.run))
        stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        stack.enter_context(_in_this_thread())
        yield _gpu
