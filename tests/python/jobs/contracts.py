"""Runs each check in a process of its own, and writes its fault, or nothing, to a file of its name.

A check's docstring lists the private names that it tries.
"""

import gc
import json
import multiprocessing
import os
import sys
import traceback
import warnings
from pathlib import Path
from types import SimpleNamespace

import torch
import torch._inductor.compile_fx  # Once, for all checks.
import torch.distributed as dist
from torch import nn

from et_replay import _internals as internals
from et_replay import _recorder
from et_replay._record.watching import Feature


def calls_of(method, action):
    calls = []
    Feature("", sys.exit).watch(method, lambda *arguments, **_: calls.append(arguments))
    action()
    return calls


def stack_in(run):
    frames = []
    run(lambda *_: frames.extend(traceback.extract_stack()))
    return frames


def check_uncompiled():
    """torch._C._dynamo.eval_frame: _FrameAction, _FrameExecStrategy"""
    graphs = []
    inner = lambda x: x.sin()

    def run(function):
        torch.compiler.reset()
        graphs.clear()
        torch.compile(function, backend=lambda graph, _: graphs.append(graph) or graph)(
            torch.ones(1)
        )
        return [node.target for graph in graphs for node in graph.graph.nodes if "call" in node.op]

    assert run(lambda x: inner(x.cos())) == ["cos", "sin"]
    assert run(internals.uncompiled(lambda x: inner(x.cos()), recursively=False)) == ["sin"]
    assert run(internals.uncompiled(lambda x: inner(x.cos()))) == []


def check_tensors_of_modules():
    """Module._parameters, Module._buffers"""
    parameters, buffers = internals.tensors_of(nn.BatchNorm1d(2, affine=False))
    assert (parameters, [each.numel() for each in buffers]) == ({}, [2, 2, 1])
    layer = nn.Linear(2, 3, bias=False)
    assert internals.tensors_of(layer) == ({"weight": layer.weight}, [])


def check_data_loaders():
    """torch.utils.data: _BaseDataLoaderIter, _base_seed, _num_workers, and in _utils
    _MapDatasetFetcher and _IterableDatasetFetcher"""
    data = torch.utils.data

    class Rows(data.IterableDataset):
        __iter__ = lambda _: iter(range(2))

    assert len(calls_of(internals.next_batch(), lambda: next(iter(data.DataLoader([1]))))) == 1
    for maker, rows in zip(internals.batch_makers(), ([0, 1], Rows())):
        assert len(calls_of(maker, lambda: next(iter(data.DataLoader(rows))))) == 1  # noqa: B023
    frames = stack_in(lambda note: next(iter(data.DataLoader([1], collate_fn=note))))
    assert any(frame.filename.endswith(internals.LOADER_FILE) for frame in frames)
    assert internals.seed_of_workers(iter(data.DataLoader([1]))) is None
    seed = lambda _: data.get_worker_info().seed
    batches = iter(
        data.DataLoader([1], num_workers=1, collate_fn=seed, multiprocessing_context="fork")
    )
    assert internals.seed_of_workers(batches) == next(batches)


def check_compilations():
    """torch._dynamo.utils: get_compilation_metrics, graph_break_reasons; _dynamo/convert_frame.py"""
    frames = []

    def backend(graph, _):
        frames.extend(traceback.extract_stack())
        return graph

    @torch.compile(backend=backend)
    def step(x, tag):
        return x.sin() if (x * len(tag)).sum() > 0 else x

    for tag in ("a", "bc"):
        step(torch.ones(1), tag)
    own = [each for each in internals.compilations() if each.co_name == "step"]
    assert [bool(each.recompile_reason) for each in own] == [False, True]
    assert "tag" in own[1].recompile_reason and own[1].co_filename == __file__
    assert internals.graph_breaks()[0].user_stack[-1].filename == __file__
    assert any(frame.filename.endswith(internals.COMPILER_FILE) for frame in frames)


def check_frames():
    """Module._call_impl, torch.autograd.graph._engine_run_backward"""
    module = nn.ReLU()
    frames = stack_in(lambda note: (module.register_forward_hook(note), module(torch.ones(1))))
    assert internals.MODULE_CALL_FUNCTION in [frame.name for frame in frames]
    x = torch.ones(1, requires_grad=True)
    frames = stack_in(lambda note: (x.register_hook(note), x.backward()))
    assert internals.RUN_BACKWARD_FUNCTION in [frame.name for frame in frames]
    assert dist.distributed_c10d.__file__.endswith(internals.C10D_FILE)


def check_module_hooks():
    """torch.nn.modules.module: _has_any_global_hook, _global_forward_pre_hooks,
    _global_forward_hooks, _global_backward_hooks, _global_backward_pre_hooks"""
    seen, model = [], torch.compile(nn.ReLU(), backend="eager")
    remove = internals.hook_all_modules(
        lambda module, _: None if torch.compiler.is_compiling() else seen.append(module)
    )
    with warnings.catch_warnings(record=True) as shown:
        model(torch.ones(1))
        assert seen[0] is model and not [each for each in shown if "hooks" in str(each.message)]
        remove()
        nn.modules.module.register_module_forward_hook(lambda *_: None)
        model(torch.ones(1))
        assert "global hooks" in str(shown[-1].message)
    x = torch.ones(1, requires_grad=True)
    both = lambda: (x.backward(), torch.autograd.grad(x * x, x))
    assert len(calls_of(internals.backward_runner(), both)) == 2


def check_modules():
    """Module._modules, _fsdp_wrapped_module, _checkpoint_wrapped_module, _orig_mod"""
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
    from torch.distributed.fsdp import FullyShardedDataParallel

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    layer = nn.ReLU()
    sharded = FullyShardedDataParallel(layer, device_id=torch.device("cpu"))
    wrappers = (sharded, checkpoint_wrapper(layer), torch.compile(layer))
    assert [internals.children_of(each) for each in wrappers] == [[layer]] * 3
    assert tuple(next(each.named_children())[0] for each in wrappers) == internals.WRAPPED_MODULES
    assert internals.children_of(nn.ReLU.__new__(nn.ReLU)) is None


def check_tensors():
    """Tensor._cdata, Tensor._version, Tensor._is_view, torch._C.DisableTorchFunction"""

    class Refusing(torch.Tensor):
        __torch_function__ = classmethod(lambda *_: 1 / 0)

    x = torch.ones(2)
    view = x[1:]
    assert len(set(internals.addresses_of([x, x, view, x.as_subclass(Refusing)]))) == 3
    assert len({internals.address_of(each.untyped_storage()) for each in (x, view)}) == 1
    assert (internals.is_view(x), internals.is_view(view)) == (False, True)
    before = internals.version_of(x)
    view.neg_()
    assert internals.version_of(x) > before


def check_modes():
    """torch.utils._python_dispatch._disable_current_modes, torch._C._DisableAutocast,
    torch._subclasses.FakeTensorMode"""
    real = torch.ones(2, 2)
    with internals.fake_tensors(allows_real_inputs=True), torch.autocast("cpu"):
        assert torch.empty(1 << 50).numel() == 1 << 50
        assert internals.is_fake(real @ real) and not internals.is_fake(real)
        with internals.no_modes():
            product = real @ real
    assert (type(product), product.dtype) == (torch.Tensor, torch.float32)


def check_operators():
    """torch._ops, OpOverload._schema, torch._higher_order_ops.auto_functionalize (_dense),
    torch._C._dispatch_has_kernel_for_dispatch_key"""
    assert [each.name for each in internals.schema_of(torch.ops.aten.mm.default).arguments] == [
        "self",
        "mat2",
    ]
    assert internals.schema_of(torch.mm) is None

    @torch.library.custom_op("contract::double", mutates_args=["x"])
    def double(x: torch.Tensor) -> None:
        x.mul_(2)

    wrapper, x = torch.ops.higher_order.auto_functionalized_v2, torch.ones(1)
    assert internals.is_higher_order(wrapper) and not internals.is_higher_order(torch.mm)
    arguments = {"_all_bases": [x], "_x_base_index": 0}
    internals.call_in_place(wrapper, torch.ops.contract.double.default, arguments)
    assert x.item() == 2
    assert internals.has_meta_kernel("aten::mm")
    assert not internals.has_meta_kernel("aten::batch_norm_elemt")


def check_observer():
    """torch._C._autograd: _record_function_with_args_enter, _record_function_with_args_exit,
    _enable_record_function; ExecutionTraceObserver._registered,
    torch._C._profiler._remove_execution_trace_observer"""
    x = torch.ones(3)
    observer = torch.profiler.ExecutionTraceObserver().register_callback("trace.json")
    observer.start()
    label = internals.enter_label("label", x)
    x.neg()
    internals.exit_label(label)
    internals.show_operators(False)
    x.sin()
    internals.show_operators(True)
    x.cos()
    observer.stop()
    internals.disown(observer)
    observer.unregister_callback()
    assert "finish_ts" not in Path("trace.json").read_text()
    internals.remove_observer()
    nodes = {node["name"]: node for node in json.loads(Path("trace.json").read_text())["nodes"]}
    assert nodes["label"]["inputs"]["shapes"] == [[3]]
    assert (
        nodes["aten::neg"]["ctrl_deps"] == nodes["label"]["id"] != nodes["aten::cos"]["ctrl_deps"]
    )
    assert "aten::sin" not in nodes


def check_custom_operators():
    """torch._library.custom_ops.OPDEFS, CustomOpDef._opoverload, OpOverload._enable_pyobj_dispatch,
    OpOverload._is_pyobj_dispatcher_enabled"""

    def define(name):
        return torch.library.custom_op(
            name, lambda x: x.clone(), mutates_args=(), schema="(Tensor x) -> Tensor"
        )

    early = define("contract::early")
    observer = torch.profiler.ExecutionTraceObserver().register_callback("custom.json")
    with internals.show_custom_operators():
        late = define("contract::late")
        observer.start()
        torch.ops.contract.early(late(early(torch.ones(1))))
        observer.stop()
    observer.unregister_callback()
    names = [node["name"] for node in json.loads(Path("custom.json").read_text())["nodes"]]
    assert (names.count("contract::early"), names.count("contract::late")) == (2, 1)
    if internals.RELEASE >= (2, 14):
        assert all(each._opoverload._is_pyobj_dispatcher_enabled() for each in (early, late))


class Negate(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: -x)
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = staticmethod(lambda ctx, gradient: -gradient)


def check_function_forward():
    """torch._C._FunctionBase.apply, torch.autograd.function._is_setup_context_defined,
    torch._C._are_functorch_transforms_active"""
    bound, x, calls = Negate.apply, torch.ones(1), []
    note = lambda *arguments: calls.append(arguments)
    wrap = lambda original: Feature("", sys.exit).around(original, note)
    _recorder.wrap_class_method(*internals.function_apply(), wrap)
    assert bound(x) == -1
    _recorder.restore_class_method()
    assert bound(x) == -1 and calls == [(Negate, x)]
    assert internals.has_setup_context(Negate)
    assert not internals.has_setup_context(torch.autograd.Function)
    assert not internals.is_in_transform()
    assert torch.vmap(lambda row: row * internals.is_in_transform())(x) == 1


def check_function_backward():
    """BackwardCFunction.apply, .apply_boxed, ._forward_cls, ._sequence_nr,
    torch._C._autograd._get_sequence_nr"""

    class Boxed(Negate):
        boxed_grads_call = True
        backward = staticmethod(lambda ctx, gradients: -gradients[0])

    functions = (
        (Negate, Boxed) if hasattr(torch.autograd.Function, "boxed_grads_call") else [Negate]
    )
    for function, method in zip(functions, internals.function_backwards(), strict=True):
        number = internals.next_autograd_node()
        result = function.apply(torch.ones(1, requires_grad=True))
        ((context, _),) = calls_of(method, result.backward)
        assert internals.forward_of(context) == (function, number)


def check_function_context():
    """FunctionCtx._input_grad_buffers, FunctionCtx.output_grad_dtypes"""
    context = torch.autograd.function.FunctionCtx()
    internals.prepare_context(context, 2)
    if internals.RELEASE >= (2, 14):
        context.set_output_grad_dtype(torch.float32)
    if internals.RELEASE >= (2, 15):
        assert context.input_grad_buffers == (None, None)
    # Each of its methods may read an attribute that only autograd's own context has.
    assert all(hasattr(context, name) for name in getattr(type(context), "__annotations__", ()))


def check_optimizers():
    """Optimizer.profile_hook_step, Optimizer._optimizer_step_pre_hooks, GradScaler._maybe_opt_step"""
    steps = []
    internals.wrap_optimizer_steps(lambda step: Feature("", sys.exit).around(step, steps.append))
    weight = torch.ones(1, requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight]), torch.amp.GradScaler("cpu")
    assert internals.is_initialized(optimizer)
    assert not internals.is_initialized(torch.optim.SGD.__new__(torch.optim.SGD))

    def train():
        for factor in (1, torch.inf):
            scaler.scale(weight * factor).backward()
            scaler.step(optimizer)
            scaler.update()

    assert [call[1] for call in calls_of(internals.scaler_step(), train)] == [optimizer] * 2
    assert steps == [optimizer]


def check_groups():
    """distributed_c10d: _update_default_pg, _get_default_store, _world, _new_process_group_helper,
    _store_based_barrier, _nccl_version, _nccl_version_suffix,
    _NCCL_AVAILABLE; FakeProcessGroup._create_internal, in
    torch._C._distributed_c10d or torch.distributed._backends"""
    os.environ["TORCH_DIST_INIT_BARRIER"] = "1"
    internals.meet_no_other_rank(lambda *_, **__: iter([(dist.HashStore(), 1, 4)]))
    make = lambda _store, rank, size, _timeout: internals.new_fake_backend(rank, size)
    dist.Backend.register_backend("contract", make, devices=["cpu"])
    begin = lambda: dist.init_process_group("contract")
    assert calls_of(internals.default_group_setter(), begin) == [(dist.group.WORLD,)]
    offers = [internals.default_store().compare_set("key", "", each) for each in "ab"]
    assert offers == [b"a", b"a"]

    maker = getattr(*internals.group_maker())
    assert {"backend", "backend_options", "device_id"} <= set(maker.__code__.co_varnames)
    groups = []
    assert calls_of(internals.group_maker(), lambda: groups.append(dist.new_group([1, 3])))
    assert internals.find_group(groups[0].group_name) == (groups[0], [1, 3])
    assert [row["ranks"] for row in internals.group_table()] == [[], [1, 3]]
    assert internals.find_group("absent") == (None, [])
    internals.rename_backend(groups[0], "nccl", dist.HashStore())
    assert (dist.get_backend(groups[0]), dist.get_backend_config(groups[0])) == (
        "nccl",
        "cuda:nccl",
    )
    internals.claim_nccl()
    assert dist.is_nccl_available() and torch.cuda.nccl.version() == (2, 28, 9)


def product(x):
    return x @ torch.tensor([[1.0, 2.0]] * 4)


def shape_from(compiled):
    with internals.fake_tensors(allows_real_inputs=True):
        return list(internals.load_graph(compiled)(torch.empty(3, 4))[0].shape)


def check_inductors_graphs():
    """torch._inductor.output_code.CompiledFxGraph, its texts and fx_kwargs, torch.utils._dtype_abbrs,
    torch._dynamo.eval_frame.cached_backends, torch._dynamo.callback.CompilationCallbackHandler"""
    events = []
    for method in internals.compiling_edges():
        Feature("", sys.exit).watch(method, lambda *_, name=method[1]: events.append(name))
    run = lambda: torch.compile(product)(torch.ones(3, 4))
    ((compiled, _),) = calls_of(internals.graph_call(), run)
    assert events == ["run_start_callbacks", "run_end_callbacks"]
    assert internals.find_standalone_graphs(gc.get_objects()) == []
    script = {}
    exec(compiled.source_code, script)  # noqa: S102
    found = internals.find_standalone_graphs(gc.get_objects())
    assert found and all(scope is script for scope, _ in found)
    torch.compile(torch.neg, backend=lambda graph, _: graph)(torch.ones(1))
    assert internals.has_inductor() and internals.backend_names() == {"inductor", "<lambda>"}
    assert (internals.pass_of(compiled), shape_from(compiled)) == ("inference", [3, 2])


def check_higher_order_operators():
    """torch._higher_order_ops.triton_kernel_wrap.kernel_side_table,
    aten._scaled_dot_product_flash_attention_for_cpu and
    aten._scaled_dot_product_flash_attention_for_cpu_backward"""
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table as table

    named = {"kernel_idx": table.add_kernel("kernel"), "kwargs": {"x": 1}}
    named["constant_args_idx"] = table.add_constant_args({"n": 2})
    assert internals.triton_kernel_of(named) == ("kernel", {"x": 1, "n": 2})
    assert internals.rng_state_bytes(torch.device("cpu")) == torch.get_rng_state().numel()
    x = torch.ones(1, 2, 4, 8)
    out, logsumexp = internals.attention()(x, x, x, 0.0, True)
    assert (out.shape, logsumexp.shape) == (x.shape, x.shape[:3])
    assert len(internals.attention_backward()(x, x, x, x, out, logsumexp, 0.0, True)) == 3
    assert internals.is_inductors_code(torch._inductor.compile_fx.__file__)


def check_inductors_compiler():
    """torch._TorchCompileInductorWrapper, torch._inductor.compile_fx._compile_fx_inner,
    torch._functorch.config.enable_autograd_cache, torch._dynamo.debug_utils.NNModuleToString"""
    assert len(calls_of(internals.inductor_setup(), lambda: torch.compile(product))) == 1
    internals.bypass_autograd_cache()
    scripts = []
    keep = lambda graph, *_, **__: scripts.append(internals.script_of(graph))
    Feature("", sys.exit).watch(internals.graph_compiler(), keep)
    for _ in range(2):  # The second is in the caches.
        torch.compiler.reset()
        torch.compile(product)(torch.ones(3, 4))
    assert [shape_from(SimpleNamespace(et_replay_script=each)) for each in scripts] == [[3, 2]] * 2


def check_unfused_graphs():
    """torch._inductor.output_code.OutputCode, _boxed_call"""
    kind = internals.replace_code_generation(lambda graph, inputs: [2 * graph(*inputs)[0]])
    results = []
    run = lambda: results.append(torch.compile(product)(torch.ones(3, 4)))
    ((compiled, _),) = calls_of((kind, "__call__"), run)
    assert results[0][0].tolist() == [8, 16]
    assert (internals.pass_of(compiled), shape_from(compiled)) == ("inference", [3, 2])


def check_compiling_a_graph():
    """torch._inductor.compile_fx.compile_fx_inner, torch._inductor.inductor_prims, torch._guards"""
    from torch.fx.experimental.proxy_tensor import make_fx

    mode = internals.fake_tensors_for_inductor()
    with mode:
        inputs = [torch.empty(2, 2)]
        graph = make_fx(lambda x: (x @ x,))(*inputs)
    compiled = internals.compile_with_inductor(graph, inputs, mode, "backward", [0])
    assert compiled([torch.ones(2, 2)])[0].tolist() == [[2, 2]] * 2
    assert internals.pass_of(compiled) == "backward" and torch.ops.prims.inductor_seeds
    assert {"libdevice", "tl_math"} < set(internals.names_in_inductors_kernels())


def check_cuda_without_a_driver():
    """torch.cuda: _lazy_init, _lazy_call, _initialized, _exchange_device, _maybe_exchange_device,
    _get_device_index, _get_device_properties, _nvtx, _cuda_isCurrentStreamCapturing;
    torch.backends.cudnn._init; torch._C: StorageBase, _cuda_emptyCache, _cuda_ipc_collect,
    _cuda_hasPrimaryContext, _cuda_memoryStats, _is_in_bad_fork, _accelerator_getDeviceStats,
    _accelerator_emptyCache, _accelerator_resetAccumulatedStats, _accelerator_resetPeakStats,
    _get_sdp_priority_order, _set_sdp_priority_order, _SDPBackend,
    _cuda_resetAccumulatedMemoryStats, _cuda_resetPeakMemoryStats, _cuda_setMemoryFraction,
    _cuda_set_sync_debug_mode, _cuda_sleep, _cuda_synchronize, _cuda_getDeviceCount,
    _cuda_getDevice, _cuda_setDevice, _cuda_getCurrentStream, _cuda_getDefaultStream,
    _cuda_setStream, _cuda_getCurrentRawStream, _cuda_getAllocatorBackend,
    _accelerator_getDeviceIndex, _accelerator_exchangeDevice, _accelerator_getStream,
    _accelerator_setStream, _accelerator_isAllocatorInitialized, _accelerator_getMemoryInfo"""
    from et_replay._dry_run import gpus

    assert not torch.version.cuda or callable(torch._C._cuda_hasPrimaryContext)
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    os.environ["LOCAL_WORLD_SIZE"] = "2"
    gpus.install({"name": "", "major": 9, "minor": 0, "total_memory": 1 << 30})
    cuda = torch.cuda
    assert cuda.is_available() and not internals.has_cuda_started()
    cuda.set_device(1)
    assert internals.has_cuda_started() and internals.start_cuda(None) == torch.device("cuda", 1)
    assert internals.has_context(1) and not internals.has_context(0)
    with cuda.device(0):
        assert cuda.current_device() == 0
    stream = cuda.Stream()
    with cuda.stream(stream):
        assert cuda.current_stream() == stream != cuda.default_stream()
        assert torch._C._cuda_getCurrentRawStream(1) == stream.stream_id
    assert cuda.current_stream() == cuda.default_stream() and cuda.current_device() == 1
    cuda.manual_seed(7)
    assert cuda.initial_seed() == 7 and cuda.get_device_capability() == (9, 0)
    assert cuda.get_allocator_backend() == "native" and not cuda.is_current_stream_capturing()
    assert torch.backends.cudnn.version() is None and torch.UntypedStorage(3).nbytes() == 3
    assert torch.accelerator.get_memory_info() == cuda.mem_get_info()
    assert cuda.memory_allocated() == torch.accelerator.max_memory_reserved() == 0
    is_first = torch._C._get_sdp_priority_order()[0] == int(nn.attention.SDPBackend.CUDNN_ATTENTION)
    assert is_first == (internals.RELEASE >= (2, 11))
    # Each of these would ask the driver.
    for call in (
        cuda.empty_cache,
        cuda.ipc_collect,
        cuda.reset_accumulated_memory_stats,
        cuda.reset_peak_memory_stats,
        cuda.synchronize,
        torch.accelerator.empty_cache,
        torch.accelerator.reset_accumulated_memory_stats,
        torch.accelerator.reset_peak_memory_stats,
        lambda: cuda.set_per_process_memory_fraction(0.5),
        lambda: cuda.set_sync_debug_mode(1),
        lambda: cuda._sleep(1),
        lambda: cuda.nvtx.range_push("range"),
    ):
        call()


def run(name):
    try:
        globals()[name]()
        Path(name).write_text("")
    except BaseException:  # noqa: BLE001
        Path(name).write_text(traceback.format_exc())
    os._exit(0)


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
for name in [name for name in globals() if name.startswith("check_")]:
    Path(name).write_text("The process crashed.")
    process = multiprocessing.get_context("fork").Process(target=run, args=[name])
    process.start()
    process.join()
