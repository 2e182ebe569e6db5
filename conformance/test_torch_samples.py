"""The loss samples that ship in torch's own test suite, against the drop-ins: values, gradients and errors."""

import copy
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves, tree_map_only

import lossmith.torch
from conformance.frameworks import Torch, TorchBlocks, TorchPlain, assert_close, dtype_name

with warnings.catch_warnings(action="ignore"), torch.backends.__allow_nonbracketed_mutation():
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

# torch warns about its samples' broadcasts and deprecated arguments, and so do we.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

ours = lossmith.torch.functional
OPS = [op for op in op_db if op.name.removeprefix("nn.functional.") in ours.__all__]
MODULES = [info for info in module_db if info.module_cls.__name__ in lossmith.torch.__all__]
RUNS = [
    (Torch, torch.float32),
    (TorchPlain, torch.float32),
    (TorchBlocks, torch.float64),
    *((Torch, dtype) for dtype in (torch.bfloat16, torch.complex64, torch.int64)),
]


def function_name(op):
    return op.name.removeprefix("nn.functional.")


def is_inexact(x):
    return x.is_floating_point() or x.is_complex()


def widened(x):
    return x.to(torch.promote_types(x.dtype, torch.float64)) if is_inexact(x) else x


def outcome(call, inputs):
    """The value, and the gradient of each input that asks for one."""
    inputs = tree_map_only(torch.Tensor, lambda x: x.detach().requires_grad_(x.requires_grad), inputs)
    value = call(*inputs[0], **inputs[1])
    parameters = call.parameters() if isinstance(call, torch.nn.Module) else []
    leaves = [x for x in [*tree_leaves(inputs), *parameters] if torch.is_tensor(x) and x.requires_grad]
    if not value.requires_grad:
        return [value, *map(torch.zeros_like, leaves)]
    upstream = (1 + torch.arange(value.numel()) % 4 / 4).reshape(value.shape).to(value)
    return [value, *torch.autograd.grad(value, leaves, upstream, materialize_grads=True)]


def compare(mine, theirs, inputs):
    try:
        dtype = theirs(*inputs[0], **inputs[1]).dtype
    except (RuntimeError, ValueError, IndexError, TypeError) as error:
        with pytest.raises(type(error)):
            mine(*inputs[0], **inputs[1])
        return
    results = outcome(mine, inputs)
    assert results[0].dtype == dtype
    # float64 gives torch's numbers free of its rounding. CTC shares torch's kernel, and so its rounding.
    if not (theirs is F.ctc_loss or isinstance(theirs, torch.nn.CTCLoss)):
        theirs, inputs = in_float64(theirs), tree_map_only(torch.Tensor, widened, inputs)
    expected = outcome(theirs, inputs)
    if mine is ours.poisson_nll_loss and len(expected) == 3:  # a departure: the gradient of a count of 0
        expected[2] = expected[2].where(inputs[0][1] != 0, results[2])
    for result, wanted in zip(results, expected, strict=True):
        if result.is_complex():
            result, wanted = torch.view_as_real(result), torch.view_as_real(wanted)
        assert_close(result, wanted, dtype_name(result))


def in_float64(loss):
    """Without the options of linear cross-entropy, which may ask for sums in a lower precision."""
    if loss is getattr(F, "linear_cross_entropy", None):
        return lambda *args, options=None, **others: loss(*args, **others)
    if isinstance(loss, torch.nn.Module):
        loss = copy.deepcopy(loss).double()
        loss.options = None
    return loss


def compare_all(cases):
    """Reports every failing sample of an operator at once."""
    failures, count = [], 0
    for count, (label, *case) in enumerate(cases, 1):
        try:
            compare(*case)
        except (Exception, pytest.fail.Exception) as error:
            failures.append(f"sample {count} {label}: {error!r:.400}")
    assert count
    assert not failures, "\n".join([f"{len(failures)} of {count} samples differ", *failures[:5]])


@pytest.mark.parametrize(
    ("op", "framework", "dtype"),
    [
        pytest.param(op, framework, dtype, id=f"{function_name(op)}{op.variant_test_name}-{dtype}")
        for op in OPS
        for framework, dtype in RUNS
        if dtype in op.dtypes
    ],
)
def test_op_db(device, monkeypatch, op, framework, dtype):
    framework(device).prepare(monkeypatch)
    torch.manual_seed(0)
    mine, theirs = getattr(ours, function_name(op)), getattr(F, function_name(op))
    samples = op.reference_inputs(device, dtype, requires_grad=dtype != torch.int64)
    compare_all((s.summary(), mine, theirs, ((s.input, *s.args), s.kwargs)) for s in samples)


@pytest.mark.parametrize("op", [op for op in OPS if op.error_inputs_func], ids=function_name)
def test_op_db_errors(op):
    for error in op.error_inputs("cpu"):
        sample = error.sample_input
        with pytest.raises(error.error_type):
            getattr(ours, function_name(op))(sample.input, *sample.args, **sample.kwargs)


def construct(module, sample):
    return module(*sample.constructor_input.args, **sample.constructor_input.kwargs)


@pytest.mark.parametrize(("framework", "dtype"), RUNS[:2], ids=["plain", "blocks"])
@pytest.mark.parametrize("info", MODULES, ids=lambda info: info.name)
def test_module_db(device, monkeypatch, info, framework, dtype):
    framework(device).prepare(monkeypatch)
    torch.manual_seed(0)

    def case(sample):
        mine, theirs = (
            construct(module, sample).to(device, dtype)
            for module in (getattr(lossmith.torch, info.module_cls.__name__), info.module_cls)
        )
        mine.load_state_dict(theirs.state_dict())
        return sample.desc, mine, theirs, (sample.forward_input.args, sample.forward_input.kwargs)

    compare_all(
        map(
            case, info.module_inputs_func(info, device=device, dtype=dtype, requires_grad=True, training=True)
        )
    )


@pytest.mark.parametrize(
    "info", [x for x in MODULES if x.module_error_inputs_func], ids=lambda info: info.name
)
def test_module_db_errors(info):
    module = getattr(lossmith.torch, info.module_cls.__name__)
    for error in info.module_error_inputs_func(
        info, device="cpu", dtype=torch.float32, requires_grad=False, training=False
    ):
        sample = error.module_error_input
        with pytest.raises(error.error_type):
            construct(module, sample)(*sample.forward_input.args, **sample.forward_input.kwargs)


def test_every_function_has_samples():
    assert {function_name(op) for op in OPS} | {"linear_cross_entropy"} == set(
        ours.__all__
    )  # new after torch 2.11
