"""Every private PyTorch name that the package uses, and all that differs between PyTorch releases.

Each name is looked up when it is used, so a name that a release drops breaks only its own feature.
tests/python/test_internals.py checks the behaviour that we rely on for each name.
"""

import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import torch

F = TypeVar("F", bound=Callable[..., Any])
Method = tuple[Any, str]  # A class or module, and the name of one of its functions.

core: Any = torch._C
cuda: Any = torch.cuda
_aten = torch.ops.aten
RELEASE = tuple(int(part) for part in re.findall(r"\d+", torch.__version__)[:2])

# Frames and modules

MODULE_CALL_FUNCTION = "_call_impl"
RUN_BACKWARD_FUNCTION = "_engine_run_backward"
C10D_FILE = "distributed/distributed_c10d.py"
LOADER_FILE = "utils/data/_utils/fetch.py"
COMPILER_FILE = "_dynamo/convert_frame.py"
# The attributes in which FSDP, activation checkpointing and torch.compile hold a module.
WRAPPED_MODULES = ("_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_orig_mod")
_own_hooks: set[int] = set()


def uncompiled(function: F, *, recursively: bool = True) -> F:
    """Keeps torch.compile from compiling the function. It does not import Dynamo."""
    frames = core._dynamo.eval_frame
    inner = frames._FrameAction.SKIP if recursively else frames._FrameAction.DEFAULT
    frames.set_code_exec_strategy(
        function.__code__, frames._FrameExecStrategy(frames._FrameAction.SKIP, inner)
    )
    return function


def children_of(module: torch.nn.Module) -> list[object] | None:
    """Runs none of the module's code. None if Module.__init__ has not run."""
    children = vars(module).get("_modules")
    return None if children is None else list(children.values())


def tensors_of(module: torch.nn.Module) -> tuple[dict[str, torch.Tensor], list[torch.Tensor]]:
    """The module's own parameters by name, and its buffers. Runs none of the module's code."""
    parameters, buffers = (vars(module).get(each, {}) for each in ("_parameters", "_buffers"))
    return (
        {name: each for name, each in parameters.items() if each is not None},
        [each for _, each in buffers.items() if each is not None],
    )


def hook_all_modules(hook: Callable[..., None]) -> Callable[[], None]:
    """Adds a global forward pre-hook, and returns a function that removes it.

    torch.compile warns of global hooks, so it is told only of the job's own.
    """
    scope: Any = torch.nn.modules.module
    hooks = scope._global_forward_pre_hooks
    others = [
        scope._global_forward_hooks,
        scope._global_backward_hooks,
        scope._global_backward_pre_hooks,
    ]
    handle = scope.register_module_forward_pre_hook(hook)
    _own_hooks.add(handle.id)
    scope._has_any_global_hook = lambda: any(others) or bool(hooks.keys() - _own_hooks)
    return handle.remove  # type: ignore[no-any-return]


# Tensors


def address_of(tensor_or_storage: Any) -> int:
    """The address of the TensorImpl or the StorageImpl."""
    return int(tensor_or_storage._cdata)


def no_subclasses() -> AbstractContextManager[None]:
    """Inside it, reading a tensor's attributes runs no code of a tensor subclass."""
    return core.DisableTorchFunction()  # type: ignore[no-any-return]


def addresses_of(tensors: Sequence[torch.Tensor]) -> list[int]:
    with no_subclasses():
        return [address_of(tensor) for tensor in tensors]


def plain_tensors_in(value: object) -> Iterator[torch.Tensor]:
    """The tensor itself, or the tensors inside a wrapper such as DTensor."""
    if isinstance(value, torch.Tensor) and hasattr(type(value), "__tensor_flatten__"):
        for name in value.__tensor_flatten__()[0]:  # type: ignore[attr-defined]
            yield from plain_tensors_in(getattr(value, name))
    elif isinstance(value, torch.Tensor):
        yield value


def version_of(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def is_view(tensor: torch.Tensor) -> bool:
    return tensor._is_view()


@contextmanager
def no_modes() -> Iterator[None]:
    """Disables the job's tensor subclasses, autocast and dispatch modes."""
    from torch.utils._python_dispatch import _disable_current_modes

    with core.DisableTorchFunctionSubclass(), core._DisableAutocast(), _disable_current_modes():
        yield


def is_fake(value: object) -> bool:
    from torch._subclasses import FakeTensor

    return isinstance(value, FakeTensor)


def fake_tensors(*, allows_real_inputs: bool) -> Any:
    from torch._subclasses import FakeTensorMode

    return FakeTensorMode(allow_non_fake_inputs=allows_real_inputs, allow_fallback_kernels=False)


# Operators

_CPU_RNG_BYTES = 5056


def schema_of(function: object) -> Any:
    """None if `function` is not an operator overload."""
    return function._schema if isinstance(function, torch._ops.OpOverload) else None


def is_higher_order(function: object) -> bool:
    return isinstance(function, torch._ops.HigherOrderOperator)


def call_in_place(operator: Any, mutating: Any, arguments: dict[str, Any]) -> Any:
    """Runs what auto_functionalized wraps as Inductor does, with no copies of its arguments."""
    from torch._higher_order_ops import auto_functionalize

    return getattr(auto_functionalize, f"{operator.name()}_dense")(mutating, (), **arguments)


def attention() -> Any:
    """An attention kernel with no mask or seed. A replay translates it for a GPU."""
    return _aten._scaled_dot_product_flash_attention_for_cpu.default


def attention_backward() -> Any:
    return _aten._scaled_dot_product_flash_attention_for_cpu_backward.default


def rng_state_bytes(device: torch.device) -> int:
    """The size of the state that run_and_save_rng_state returns. CUDA's is a seed and an offset."""
    return _CPU_RNG_BYTES if device.type == "cpu" else 16


def triton_kernel_of(arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The user's kernel that triton_kernel_wrapper_functional launches, and all its arguments."""
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table as table

    constants = table.get_constant_args(arguments["constant_args_idx"])
    return table.get_kernel(arguments["kernel_idx"]), constants | arguments["kwargs"]


def has_meta_kernel(name: str) -> bool:
    return bool(core._dispatch_has_kernel_for_dispatch_key(name, "Meta"))


# The observer


def enter_label(name: str, *tensors: torch.Tensor) -> Any:
    """Opens a label. Unlike record_function, it is one node, and has the tensors as its inputs."""
    return core._autograd._record_function_with_args_enter(name, *tensors)


def exit_label(label: Any) -> None:
    core._autograd._record_function_with_args_exit(label)


def show_operators(are_shown: bool) -> None:
    """Turns RecordFunction on or off for the calling thread, which affects every observer."""
    core._autograd._enable_record_function(are_shown)


@contextmanager
def show_custom_operators() -> Iterator[None]:
    """Sends custom_op calls through the dispatcher. From 2.14 they skip it and leave no node."""
    if RELEASE < (2, 14):
        yield
        return
    from torch._library.custom_ops import OPDEFS

    owner: Any = torch._ops.OpOverload
    enable = owner._enable_pyobj_dispatch
    overloads: list[Any] = [each._opoverload for each in list(OPDEFS.values())]
    wanted = {each: True for each in overloads if each._is_pyobj_dispatcher_enabled()}
    for overload in wanted:
        enable(overload, False)
    # For operators that are defined in the meantime, Python dispatch is enabled afterwards.
    owner._enable_pyobj_dispatch = lambda own, enabled=True: wanted.update({own: enabled})
    try:
        yield
    finally:
        owner._enable_pyobj_dispatch = enable
        for overload, enabled in wanted.items():
            enable(overload, enabled)


def disown(observer: Any) -> None:
    """Keeps `observer` from removing the process's only observer, which the job registered."""
    observer._registered = False


def remove_observer() -> None:
    core._profiler._remove_execution_trace_observer()


# Autograd and optimizers


def next_autograd_node() -> int:
    """The sequence number that this thread's next node will get."""
    return int(core._autograd._get_sequence_nr())


def backward_runner() -> Method:
    """The function that backward() and torch.autograd.grad() both call."""
    return torch.autograd, RUN_BACKWARD_FUNCTION


def forward_of(context: Any) -> tuple[Any, int]:
    """The custom function of a backward node, and the node's sequence number."""
    return context._forward_cls, context._sequence_nr()


def function_apply() -> Method:
    """The class method, written in C, that every call of a custom autograd function reaches."""
    return core._FunctionBase, "apply"


def function_backwards() -> list[Method]:
    """The methods that run a custom backward. From 2.13, apply_boxed passes gradients as a list."""
    owner = torch.autograd.function.BackwardCFunction
    return [(owner, name) for name in ("apply", "apply_boxed")[: 1 + (RELEASE >= (2, 13))]]


def has_setup_context(function: Any) -> bool:
    return bool(torch.autograd.function._is_setup_context_defined(function.setup_context))


def prepare_context(context: Any, inputs: int) -> None:
    """Adds the attributes of autograd's real context to a FunctionCtx that we created."""
    context.output_grad_dtypes = None
    context._input_grad_buffers = (None,) * inputs


def is_in_transform() -> bool:
    return bool(core._are_functorch_transforms_active())


def wrap_optimizer_steps(wrap: Callable[[Any], Any]) -> None:
    """Wraps step() of each optimizer class first used after this, outside its label and hooks."""
    owner: Any = torch.optim.Optimizer
    label = owner.profile_hook_step
    owner.profile_hook_step = staticmethod(lambda step: wrap(label(step)))


def is_initialized(optimizer: torch.optim.Optimizer) -> bool:
    """Whether Optimizer.__init__ ran. Otherwise its step is not wrapped."""
    return "_optimizer_step_pre_hooks" in vars(optimizer)


def scaler_step() -> Method:
    """The method that takes an optimizer, and steps it unless a gradient overflowed."""
    return torch.amp.GradScaler, "_maybe_opt_step"


# Data loaders


def next_batch() -> Method:
    """The method that gives the job its next batch, with workers or without."""
    return torch.utils.data.dataloader._BaseDataLoaderIter, "__next__"


def batch_makers() -> list[Method]:
    """The methods that read and collate one batch. A worker makes a new owner for each epoch."""
    from torch.utils.data._utils import fetch

    return [(fetch._MapDatasetFetcher, "fetch"), (fetch._IterableDatasetFetcher, "fetch")]


def seed_of_workers(batches: Any) -> int | None:
    """The seed of the first worker of a loader's iterator. None if it has no workers."""
    return int(batches._base_seed) if batches._num_workers > 0 else None


# Process groups


def _c10d() -> Any:
    return torch.distributed.distributed_c10d


def default_group_setter() -> Method:
    """The function that takes the new default group, or None when the group is destroyed."""
    return _c10d(), "_update_default_pg"


def default_store() -> Any:
    return _c10d()._get_default_store()


def find_group(name: str) -> tuple[Any, list[int]]:
    """The group and its members in order, or (None, [])."""
    world = _c10d()._world
    for group, own_name in list(world.pg_names.items()):
        if own_name == name and (positions := world.pg_group_ranks.get(group)):
            return group, [int(rank) for rank in sorted(positions, key=positions.__getitem__)]
    return None, []


def group_table() -> list[dict[str, Any]]:
    """The table of process groups that PyTorch's observer puts at the start of a trace."""
    return list(_c10d()._world.pg_config_info)


def group_maker() -> Method:
    """The function that takes `backend`, `backend_options` and `device_id`.

    It returns a group and its store.
    """
    return _c10d(), "_new_process_group_helper"


def rename_backend(group: Any, backend: str, store: Any) -> None:
    world = _c10d()._world
    world.pg_map[group] = (backend, store)
    world.pg_backend_config[group] = str(_c10d().BackendConfig(backend))


def new_fake_backend(rank: int, size: int) -> Any:
    if RELEASE >= (2, 16):
        from torch.distributed._backends import fake  # type: ignore[import-not-found]
    else:
        fake = core._distributed_c10d
    return fake.FakeProcessGroup._create_internal(rank, size)


def meet_no_other_rank(rendezvous: Callable[..., Any]) -> None:
    _c10d().rendezvous = rendezvous
    _c10d()._store_based_barrier = lambda *_, **__: None


def claim_nccl() -> None:
    _c10d()._NCCL_AVAILABLE = True
    core._nccl_version = lambda: 2 << 32 | 28 << 16 | 9  # That of pip's PyTorch 2.11.
    core._nccl_version_suffix = lambda: b""


# torch.compile

# From 2.14, Inductor keeps its input graph only if structured tracing is on.
INDUCTOR_KEEPS_ITS_INPUT = RELEASE < (2, 14)
_SUBGRAPH = re.compile(r"= (<lambda>|GraphModule)\(\)|^ +class \w+\(torch.nn.Module", re.MULTILINE)
# As in  name: "f32[2, 3][3, 1]cpu" = self.attribute
_CONSTANT = re.compile(r'"(\w+)\[([\d, ]*)\](?:\[([\d, ]*)\])?([\w:]+)" = self\.(\w+)')


def _cat_slice_cat(cat_input: list[torch.Tensor], size: int, dim: int = 1) -> Any:
    whole = _aten.cat.default(cat_input, dim)
    return _aten.cat.default([whole, _aten.slice.Tensor(whole, dim, 0, size)], dim)


def _mm_plus_mm(mat1: Any, mat2: Any, mat3: Any, mat4: Any) -> Any:
    return _aten.addmm.default(_aten.mm.default(mat1, mat2), mat3, mat4)


_FUSED_LIKE_POINTWISE = {"convert_element_type", "full", "iota", "gather", "scatter", "cat"}
_FUSED_REDUCTIONS = {"sum", "mean", "amax", "amin", "var_mean", "any", "argmax", "argmin"}


# Equivalents of the functions that Inductor's passes substitute for operators in a graph.
_PASSES: dict[str, Callable[..., Any]] = {
    "cat_slice_cat": _cat_slice_cat,
    "cat_splitwithsizes_replace": lambda input_: input_,
    "mm_plus_mm": _mm_plus_mm,
    "splitwithsizes_cat_replace": lambda input_: input_,
}


def has_inductor() -> bool:
    return "torch._inductor" in sys.modules


def is_inductors_code(file: str) -> bool:
    return "/torch/_inductor/" in file


def inductor_setup() -> Method:
    """The method that torch.compile calls before it compiles anything with Inductor."""
    return torch._TorchCompileInductorWrapper, "__init__"


def graph_compiler() -> Method:
    """The function that compiles a forward or backward graph, given the graph and its inputs."""
    from torch._inductor import compile_fx

    return compile_fx, "_compile_fx_inner"


def graph_call() -> Method:
    from torch._inductor.output_code import CompiledFxGraph

    return CompiledFxGraph, "__call__"


def bypass_autograd_cache() -> None:
    """A hit in AOTAutograd's cache would skip `graph_compiler`. Inductor's cache stays on."""
    from torch._functorch import config

    config.enable_autograd_cache = False


def backend_names() -> set[str | None]:
    """The torch.compile backends that the process has used. A custom backend is named None."""
    from torch._dynamo.eval_frame import cached_backends

    backends = filter(callable, cached_backends.values())  # torch.compiler.disable adds a None.
    return {getattr(backend, "compiler_name", None) for backend in backends}


def has_compiled() -> bool:
    return "torch._dynamo" in sys.modules and bool(backend_names())


def compilations() -> list[Any]:
    """Dynamo's latest compilations of frames, with co_name and recompile_reason among their facts."""
    utils = sys.modules.get("torch._dynamo.utils")
    return [each for each in utils.get_compilation_metrics() if each.co_name] if utils else []


def graph_breaks() -> list[Any]:
    """Each has a `reason` and a `user_stack`."""
    utils = sys.modules.get("torch._dynamo.utils")
    return list(utils.graph_break_reasons) if utils else []


def compiling_edges() -> tuple[Method, Method]:
    """The methods that run as compilation starts and ends.

    Registered callbacks would not do, because torch.compiler.reset() drops them.
    """
    from torch._dynamo.callback import CompilationCallbackHandler as Handler

    return (Handler, "run_start_callbacks"), (Handler, "run_end_callbacks")


def find_standalone_graphs(objects: list[Any]) -> list[tuple[dict[str, Any], str]]:
    """Finds Inductor code that runs without `graph_call`, as torch.compiler.precompile writes it.

    Returns a script's globals and a helper's name, for each helper that checks inputs or allocates.
    """
    runners = [type(each) for each in objects if type(each).__name__ == "Runner"]
    scopes = [getattr(vars(each).get("call"), "__globals__", {}) for each in runners]
    return [
        (scope, name)
        for scope in scopes
        if not scope.get("__name__", "").startswith("torch._inductor.runtime.compile_tasks")
        for name in scope
        if name.startswith(("assert_size_stride", "empty_strided_"))
    ]


def pass_of(compiled: Any) -> str:
    if compiled.fx_kwargs.get("is_backward"):
        return "backward"
    return "inference" if compiled.fx_kwargs.get("is_inference") else "forward"


def script_of(graph: torch.fx.GraphModule) -> str:
    """The graph's source. `load_graph` reads it from a compiled graph's `et_replay_script`."""
    from torch._dynamo.debug_utils import NNModuleToString

    if any(isinstance(child, torch.fx.GraphModule) for child in graph.children()):
        # Only this form has the subgraphs, as of torch.cond.
        return graph.print_readable(print_output=False, include_stride=True, include_device=True)
    return str(NNModuleToString.convert(graph))


def text_of(compiled: Any) -> str:
    """The source of a compiled graph. Inductor keeps a graph only as text, in its cache too.

    If the input graph was not kept whole, this is the graph after Inductor's own passes.
    """
    script: str = getattr(compiled, "et_replay_script", "")
    if not script and INDUCTOR_KEEPS_ITS_INPUT:
        script = compiled.runnable_graph_str.partition("def load_args(")[0]
        script = "" if _SUBGRAPH.search(script) else script
    return script or compiled.inductor_post_grad_graph_str


def _instantiate(kind: type) -> Any:
    """The text has a class for each subgraph, where the code expects a module."""
    module = kind()
    for name, inner in vars(kind).items():
        if isinstance(inner, type):
            vars(module)[name] = _instantiate(inner)
    return module


def load_graph(compiled: Any) -> Callable[..., Any]:
    """Rebuilds the graph as a function, to be called on fake tensors."""
    from torch.utils._dtype_abbrs import dtype_abbrs

    names = {"torch": torch, "device": torch.device, "tensor": torch.tensor, "math": math}
    scope: dict[str, Any] = vars(torch.nn) | names | {"inf": math.inf, "nan": math.nan}
    text = text_of(compiled)
    if not text.startswith("class "):
        exec(text[text.rindex("from torch.nn import *") :], scope)  # noqa: S102
        return scope["Repro"]().forward  # type: ignore[no-any-return]

    scope |= {f"torch__inductor_fx_passes_post_grad_{name}": each for name, each in _PASSES.items()}
    exec("class Graph" + text[text.index("(") :], scope)  # noqa: S102
    module = _instantiate(scope["Graph"])
    dtypes = {short: dtype for dtype, short in dtype_abbrs.items()}
    for dtype, shape, strides, device, name in _CONSTANT.findall(text):
        layout = ([int(size) for size in re.findall(r"\d+", each)] for each in (shape, strides))
        vars(module)[name] = torch.empty_strided(*layout, dtype=dtypes[dtype], device=device)
    return module.forward  # type: ignore[no-any-return]


def kind_in_inductor(target: object) -> str:
    """ "pointwise" or "reduction" for an operator that Inductor fuses, "view" for a view, or ""."""
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return ""
    name = target.overloadpacket.__name__
    if target.is_view:
        return "view"
    if torch.Tag.pointwise in target.tags or name in _FUSED_LIKE_POINTWISE:
        return "pointwise"
    return "reduction" if name in _FUSED_REDUCTIONS else ""


def replace_code_generation(run: Callable[[torch.fx.GraphModule, Sequence[Any]], Any]) -> type:
    """Makes Inductor call `run(graph, inputs)` and generate no code. Returns the graphs' class."""
    from torch._inductor import config
    from torch._inductor.output_code import OutputCode

    class UnfusedGraph(OutputCode):
        def __init__(self, graph: torch.fx.GraphModule, _inputs: object, **options: Any) -> None:
            super().__init__()
            self._boxed_call = True
            self.graph, self.fx_kwargs, self.et_replay_script = graph, options, script_of(graph)

        @uncompiled
        def __call__(self, inputs: Sequence[Any]) -> Any:
            return run(self.graph, inputs)

    setattr(*graph_compiler(), UnfusedGraph)
    bypass_autograd_cache()
    config.fx_graph_cache = False
    config.shape_padding = False  # Padding is decided by benchmarking kernels.
    config.compile_threads = 1
    return UnfusedGraph


def fake_tensors_for_inductor() -> AbstractContextManager[Any]:
    """A FakeTensorMode for Inductor. Its imports register the operators that Inductor adds."""
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    return FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)


def compile_with_inductor(
    graph: torch.fx.GraphModule, inputs: list[Any], mode: Any, kind: str, fixed_strides: list[int]
) -> Any:
    """`kind` is a result of `pass_of`. Outputs listed in `fixed_strides` keep their strides."""
    from torch._guards import TracingContext, tracing
    from torch._inductor.compile_fx import compile_fx_inner

    graph.graph.output_node().meta["user_visible_output_idxs"] = fixed_strides
    with tracing(TracingContext(mode)):
        return compile_fx_inner(
            graph, inputs, is_backward=kind == "backward", is_inference=kind == "inference"
        )


def names_in_inductors_kernels() -> dict[str, Any]:
    from torch._inductor.runtime import triton_helpers

    helpers = vars(triton_helpers)
    libraries = {"libdevice": helpers["libdevice"], "tl_math": helpers["math"]}
    return {"triton_helpers": triton_helpers, **libraries}


# torch.cuda


def has_context(gpu: int) -> bool:
    """Whether the GPU has a CUDA context. Asking does not create one."""
    return bool(core._cuda_hasPrimaryContext(gpu))


# torch.cuda without a driver


def _stream_data(stream: torch.Stream) -> tuple[int, int, int]:
    return stream.stream_id, stream.device_index, stream.device_type


def _exchange_device(index: int) -> int:
    cuda._lazy_init()
    return -1 if index < 0 else int(core._accelerator_exchangeDevice(index))


def start_cuda(device: Any) -> torch.device:
    """Returns `device` with its index."""
    cuda._lazy_init()
    return torch.device("cuda", cuda._get_device_index(device, optional=True))


def has_cuda_started() -> bool:
    return bool(cuda._initialized)


def new_storage(kind: type, *arguments: Any, **named: Any) -> Any:
    return core.StorageBase.__new__(kind, *arguments, **named)


# From 2.16, fused attention takes inputs without a batch, and every kernel takes grouped heads.
ATTENTION_IS_GENERAL = RELEASE >= (2, 16)
CUBLAS_KEEPS_WORKSPACE = RELEASE < (2, 16)
ALLOCATOR_GOES_BY_ADDRESS = RELEASE < (2, 11)
NCCL_CHECKS_ALL_LAYOUTS = RELEASE >= (2, 16)


def prefer_cudnn_attention() -> None:
    """As on Hopper and Blackwell. The cuDNN of pip's 2.10 is too old for that."""
    if RELEASE >= (2, 11) and os.environ.get("TORCH_CUDNN_SDPA_DEPRIORITIZED") != "1":
        cudnn = int(core._SDPBackend.CUDNN_ATTENTION)
        others = [each for each in core._get_sdp_priority_order() if each != cudnn]
        core._set_sdp_priority_order([cudnn, *others])


class Allocator(NamedTuple):
    """Stands in for CUDA's caching allocator. An int is a GPU's index."""

    stats: Callable[[int], dict[str, Any]]
    empty_cache: Callable[[], None]
    reset_peaks: Callable[[int], None]
    reset_totals: Callable[[int], None]


def stand_in_for_cuda(
    on_start: Callable[[], None],
    properties: object,
    allocator: Allocator,
    is_capturing: Callable[[], bool],
    public: dict[str, Any],
) -> None:
    """Redirects torch.cuda to torch.accelerator, whose devices and streams the dry run emulates.

    `public` replaces public names of torch.cuda, among them device_count and mem_get_info.
    """

    def start() -> None:
        cuda._initialized = True
        on_start()

    nothing = lambda *_: None
    vars(core).update(
        _cuda_emptyCache=allocator.empty_cache,
        _cuda_memoryStats=allocator.stats,
        _cuda_hasPrimaryContext=lambda index: index == core._accelerator_getDeviceIndex(),
        _cuda_ipc_collect=nothing,
        _cuda_resetAccumulatedMemoryStats=allocator.reset_totals,
        _cuda_resetPeakMemoryStats=allocator.reset_peaks,
        _cuda_setMemoryFraction=nothing,
        _cuda_set_sync_debug_mode=nothing,
        _cuda_sleep=nothing,
        _cuda_synchronize=nothing,
        _cuda_getDeviceCount=lambda: public["device_count"](),
        _cuda_getDevice=core._accelerator_getDeviceIndex,
        _cuda_setDevice=_exchange_device,
        _cuda_getCurrentStream=lambda index: _stream_data(core._accelerator_getStream(index)),
        _cuda_getDefaultStream=lambda index: (0, index, int(core._autograd.DeviceType.CUDA)),
        _cuda_setStream=lambda **stream: core._accelerator_setStream(torch.Stream(**stream)),
        _cuda_getCurrentRawStream=lambda index: core._accelerator_getStream(index).stream_id,
        _cuda_getAllocatorBackend=lambda: "native",
        _accelerator_isAllocatorInitialized=lambda: True,
        _accelerator_getDeviceStats=allocator.stats,
        _accelerator_emptyCache=allocator.empty_cache,
        _accelerator_resetAccumulatedStats=allocator.reset_totals,
        _accelerator_resetPeakStats=allocator.reset_peaks,
        _accelerator_getMemoryInfo=public["mem_get_info"],
    )
    ranges = ("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA")
    private = {
        "_lazy_init": start,
        "_lazy_call": lambda function, **_: function(),
        "_exchange_device": _exchange_device,
        # Dynamo needs this to be a different function from the one above.
        "_maybe_exchange_device": lambda index: _exchange_device(index),
        "_get_device_properties": lambda _: properties,
        "_cuda_isCurrentStreamCapturing": is_capturing,
        "_is_in_bad_fork": lambda: False,
        "_nvtx": SimpleNamespace(**dict.fromkeys(ranges, lambda *_: 0)),
    }
    for name, value in (private | public).items():
        setattr(cuda, name, value)
        for module in (cuda.graphs, cuda.memory, cuda.nvtx, cuda.random, cuda.streams):
            if hasattr(module, name):
                setattr(module, name, value)
    cudnn: Any = torch.backends.cudnn
    vars(cudnn.m).update(
        is_available=lambda: False, is_acceptable=lambda _: False, _init=lambda: False
    )
