"""A watch on the device "cuda", which is a real GPU if there is one, and otherwise a stand-in for it.

The stand-in computes on the CPU and keeps CUDA's rules: its tensors do not mix with NumPy arrays or CPU
tensors, and reach NumPy only through `.cpu()`. Tests get either from the `gpu` fixture. Like any
`TorchFunctionMode`, they hold only in the thread that entered them.
"""

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

# The host waits for the device when it reads a value, and when it checks a factorisation's status.
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__format__", "__repr__"}
CHECKED = {"linalg_cholesky", "linalg_eigh", "linalg_inv", "linalg_solve", "linalg_svd", "nonzero"}
TO_NUMPY = {"numpy": TypeError, "__array__": TypeError, "__dlpack__": BufferError}
# These take data from anywhere. Indices may be on the host too.
COPIES = {"asarray", "as_tensor", "tensor", "to", "cuda"}


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device = torch.device("cuda", 0)
    is_cuda, is_cpu = True, False


class Gpu(TorchFunctionMode):
    """Counts `syncs`, at which the host waits for a result, and `uploads` of arrays to the device.

    A function whose name holds a key of `faults` raises that key's error.
    """

    def __init__(self):
        super().__init__()
        self.syncs = self.uploads = 0
        self.faults = {}

    def tensor(self, values, **options):
        return torch.tensor(np.asarray(values), device="cuda", **options)

    def holds(self, array):
        return isinstance(array, torch.Tensor) and array.is_cuda

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        operands = list(_leaves([args, list(kwargs.values())]))
        present = any(map(self.holds, operands))
        places = [str(each) for each in operands if isinstance(each, str | torch.device)]
        arriving = name == "cuda" or any(place.startswith("cuda") for place in places)
        if name in ("device", "__get__") or not (present or arriving):
            return self.unwatched(function(*args, **kwargs), present)

        for part, error in self.faults.items():
            if part in name:
                raise error
        leaving = name == "cpu" or "cpu" in places
        self.syncs += leaving or name in READS | CHECKED
        self.uploads += name in COPIES and not present
        return self.call(function, args, kwargs, leaving, moving=leaving or not present)

    def unwatched(self, result, present):
        return result

    def call(self, function, args, kwargs, leaving, moving):
        return function(*args, **kwargs)


class StandInGpu(Gpu):
    def unwatched(self, result, present):
        return _as(GpuTensor, result) if present else result

    def call(self, function, args, kwargs, leaving, moving):
        name = function.__name__
        if name in TO_NUMPY:
            raise TO_NUMPY[name]("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if name not in COPIES:
            operands = _leaves([args, list(kwargs.values())])
            _refuse_host_arrays(name, [args[0], *args[2:]] if name.endswith("etitem__") else operands)
        if name in ("cpu", "cuda"):
            result = args[0].clone()
        else:
            result = function(*map(_on_cpu, args), **{key: _on_cpu(each) for key, each in kwargs.items()})
            if name in COPIES and moving:
                result = result.clone()
        return _as(torch.Tensor if leaving else GpuTensor, result)


def _refuse_host_arrays(name, operands):
    for operand in operands:
        if isinstance(operand, np.ndarray):
            raise TypeError(f"{name} got a cuda:0 tensor and a NumPy array")
        if type(operand) is torch.Tensor and operand.ndim:  # CUDA lets a CPU scalar in
            raise RuntimeError(f"{name} expected all tensors on the same device, not cuda:0 and cpu")


def _leaves(nest):
    for each in nest:
        yield from _leaves(each) if isinstance(each, list | tuple) else [each]


def _on_cpu(argument):
    return "cpu" if isinstance(argument, str | torch.device) and "cuda" in str(argument) else argument


def _as(kind, result):
    if isinstance(result, torch.Tensor):
        return result if type(result) is kind else result.as_subclass(kind)
    if isinstance(result, tuple | list) and result and isinstance(result[0], torch.Tensor):
        return type(result)([_as(kind, each) for each in result])
    return result
