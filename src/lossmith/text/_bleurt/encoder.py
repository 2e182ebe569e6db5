"""The network: a BERT encoder, and a linear head on its first token."""

from lossmith._backends import Array, Backend
from lossmith.text._bleurt.batches import Batch
from lossmith.text._bleurt.checkpoint import Architecture
from lossmith.text._bleurt.weights import Block, Dense, Embeddings, Weights


class Encoder:
    """Hidden states are matrices with one row a token. Each stage is compiled once for all the layers."""

    def __init__(self, xp: Backend, architecture: Architecture) -> None:
        self.xp, self.sizes = xp, architecture
        self.gelu = xp.tanh_gelu if architecture.tanh_gelu else xp.gelu
        self.stages = [xp.compiled(stage) for stage in (self.embed, self.encode, self.rate)]

    def __call__(self, weights: Weights, batch: Batch) -> Array:
        """One score for each row of the batch's grid."""
        embed, encode, rate = self.stages
        x = embed(weights.embeddings, batch)
        for block in weights.blocks[:-1]:
            x = encode(block, x, batch)
        return rate(weights.blocks[-1], weights.pooler, weights.head, x, batch)

    def embed(self, tables: Embeddings, batch: Batch) -> Array:
        xp = self.xp
        x = (
            xp.take(tables.words, batch.ids, axis=0)
            + xp.take(tables.segments, batch.segments, axis=0)
            + xp.take(tables.positions, batch.positions, axis=0)
        )
        x = xp.layer_norm(x, *tables.norm, self.sizes.epsilon)
        return x if tables.projection is None else xp.linear(x, *tables.projection)

    def encode(self, block: Block, x: Array, batch: Batch) -> Array:
        """One layer, for every token."""
        xp = self.xp
        queries = self.by_head(xp.linear(x, *block.query), batch.grid)
        context = xp.take(self.attend(block, queries, x, batch), batch.cells, axis=0)
        return self.update(block, x, context)

    def rate(self, block: Block, pooler: Dense, head: Dense, x: Array, batch: Batch) -> Array:
        """The last layer, for the first token of each pair alone, and the head that reads it."""
        xp = self.xp
        first = xp.take(x, batch.grid[:, 0], axis=0)
        queries = self.split_heads(xp.linear(first, *block.query), xp.shape(first)[0], 1)
        first = self.update(block, first, self.attend(block, queries, x, batch))
        return xp.linear(xp.tanh(xp.linear(first, *pooler)), *head)[:, 0]

    def attend(self, block: Block, queries: Array, x: Array, batch: Batch) -> Array:
        """What each query finds among the tokens of its pair, with the heads side by side."""
        xp = self.xp
        keys = self.by_head(xp.linear(x, *block.key), batch.grid)
        values = self.by_head(xp.linear(x, *block.value), batch.grid)
        context = xp.attention(queries, keys, values, batch.mask)
        return xp.reshape(xp.permute_dims(context, (0, 2, 1, 3)), (-1, self.sizes.hidden))

    def update(self, block: Block, x: Array, context: Array) -> Array:
        """The rest of a layer, which treats each token on its own."""
        xp, epsilon = self.xp, self.sizes.epsilon
        x = xp.layer_norm(x + xp.linear(context, *block.mix), *block.attention_norm, epsilon)
        features = self.gelu(xp.linear(x, *block.expand))
        return xp.layer_norm(x + xp.linear(features, *block.contract), *block.output_norm, epsilon)

    def by_head(self, x: Array, grid: Array) -> Array:
        xp = self.xp
        return self.split_heads(xp.take(x, xp.reshape(grid, (-1,)), axis=0), *xp.shape(grid))

    def split_heads(self, x: Array, pairs: int, length: int) -> Array:
        """From (pairs * length, hidden) to (pairs, heads, length, features)."""
        xp, heads = self.xp, self.sizes.heads
        return xp.permute_dims(
            xp.reshape(x, (pairs, length, heads, self.sizes.hidden // heads)), (0, 2, 1, 3)
        )
