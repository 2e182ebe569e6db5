import dataclasses

import jax
import sklearn.metrics as sk
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from conformance.frameworks import assert_close
from conformance.metric_catalog import assert_all_match, seeded
from lossmith import metrics
from tests.many_devices.common import (
    FEATURES,
    GRADIENT,
    KERNEL,
    LABELS,
    MASK,
    SAMPLES,
    WEIGHT,
    loss,
    metric_trial,
)


def sharded(mesh, *data):
    return jax.device_put(data, NamedSharding(mesh, P("batch")))


def check_metrics(mesh, task):
    rows, everything, data = metric_trial(task, lambda row: row.metric.fixed_size or "auc" in str(row))
    everything = metrics.Collection(
        {name: m if m.fixed_size else dataclasses.replace(m, bins=512) for name, m in everything.members}
    )

    def update(pred, target, weight, mask):
        return everything.update(everything.init(like=pred), pred, target, weight=weight, mask=mask)

    each = jax.shard_map(
        lambda *x: everything.merge_across(update(*x), "batch"), mesh=mesh, in_specs=P("batch"), out_specs=P()
    )
    for run in (update, jax.jit(update), jax.jit(each)):
        assert_all_match(everything.compute(run(*sharded(mesh, *data))), rows, *data)


def check_gradient(mesh):
    def of_shard(kernel, features, *others):
        total, count = loss(features, kernel, *others, reduction="totals")
        return jax.lax.psum(total, "batch") / jax.lax.psum(count, "batch")

    each = jax.shard_map(of_shard, mesh=mesh, in_specs=(P(), *[P("batch")] * 4), out_specs=P())
    for mean in (each, lambda kernel, features, *others: loss(features, kernel, *others)):
        assert_close(
            jax.jit(jax.grad(mean))(KERNEL, *sharded(mesh, FEATURES, LABELS, WEIGHT, MASK)), GRADIENT
        )


def check_exact(mesh):
    pred, target = seeded("binary", SAMPLES, 1)
    for run in (metrics.roc_auc, jax.jit(metrics.roc_auc)):
        assert_close(run(*sharded(mesh, pred, target)), sk.roc_auc_score(target, pred))
    assert_close(jax.jit(metrics.mcc)(*sharded(mesh, pred, target)), sk.matthews_corrcoef(target, pred > 0.5))


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)
    auto, explicit = (jax.make_mesh((4,), ("batch",), (kind,)) for kind in (AxisType.Auto, AxisType.Explicit))
    check_metrics(auto, "multiclass")
    for mesh in (auto, explicit):
        check_exact(mesh)
    with jax.set_mesh(explicit):
        check_metrics(explicit, "several outputs")
        check_exact(explicit)
        check_gradient(explicit)
    check_gradient(auto)
    print("agree")
