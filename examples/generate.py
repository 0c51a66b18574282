"""Generates text from a Llama or Qwen3 checkpoint. A step is one CUDA graph of warpwise's kernels.

    python examples/generate.py HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is"

It is a template, not a serving engine. It needs safetensors, tokenizers and huggingface_hub beside PyTorch.
docs/decoding.md explains the step.
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import warpwise.torch  # noqa: F401
from torch import Tensor

ops = torch.ops.warpwise
MOST_ROWS = 32
PAGE_SIZE = 16
Config = dict[str, Any]
# From a tensor's name in the checkpoint and its shape to the tensor.
Fetch = Callable[[str, Sequence[int]], Tensor]


class Refusal(Exception):
    """Why this program cannot do what was asked."""


def head_size_of(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def rope_of(config: Config) -> Config:
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_type": given.get("type", "default"), "rope_theta": config.get("rope_theta", 1e4), **given}


def check(config: Config) -> None:
    if (kind := config.get("model_type")) not in ("llama", "qwen3"):
        raise Refusal(f"the model's type is {kind!r}, and this program runs only 'llama' and 'qwen3'")
    choices: list[tuple[str, object, list[object]]] = [
        ("activation", config.get("hidden_act", "silu"), ["silu"]),
        ("head size", head_size_of(config), [64, 128, 256]),
        ("kind of rotary embedding", rope_of(config)["rope_type"], ["default", "linear", "llama3"]),
        ("quantisation", config.get("quantization_config"), [None]),
        ("setting use_sliding_window", bool(config.get("use_sliding_window")), [False]),
    ]
    for name, value, known in choices:
        if value not in known:
            raise Refusal(f"the model's {name} is {value!r}, and this program takes only {known}")


def rotary_table(config: Config, positions: int) -> Tensor:
    """For each position, the cosines and then the sines."""
    rope, size = rope_of(config), head_size_of(config)
    frequencies = rope["rope_theta"] ** -(torch.arange(0, size, 2, dtype=torch.float64) / size)
    if rope["rope_type"] == "linear":
        frequencies /= rope["factor"]
    elif rope["rope_type"] == "llama3":
        turns = frequencies * rope["original_max_position_embeddings"] / math.tau
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        kept = ((turns - low) / (high - low)).clamp(0, 1)
        frequencies = (frequencies / rope["factor"]).lerp(frequencies, kept)
    angles = torch.arange(positions)[:, None] * frequencies
    return torch.cat([angles.cos(), angles.sin()], 1).float().cuda()


@dataclass
class Product:
    """Weights, with those of the norm before them. The first dimension counts the layers."""

    weight: Tensor
    scales: Tensor | None
    bias: Tensor | None
    norm: Tensor | None
    epsilon: float

    def __call__(self, layer: int, x: Tensor, residual: Tensor | None = None, gate: str = "none") -> Tensor:
        weight, scales, bias, norm = of_layer(layer, self.weight, self.scales, self.bias, self.norm)
        # No kernel of a step writes the weights, so each product loads them while the kernel before it ends.
        return ops.linear(x, weight, bias, residual, norm, self.epsilon, gate, scales, constant=True)


def of_layer(layer: int, *stacks: Tensor | None) -> list[Tensor | None]:
    return [None if each is None else each[layer] for each in stacks]


class Model:
    def __init__(self, config: Config, fetch: Fetch, in_fp8: bool = False) -> None:
        check(config)
        self.config, self.layers = config, config["num_hidden_layers"]
        is_half = config.get("dtype", config.get("torch_dtype")) == "float16"
        self.dtype = torch.float16 if is_half else torch.bfloat16
        self.heads, self.head_size = config["num_attention_heads"], head_size_of(config)
        self.cache_heads = config.get("num_key_value_heads") or self.heads
        self.epsilon = config.get("rms_norm_eps", 1e-6)
        hidden, inner, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
        of_queries, of_keys = self.heads * self.head_size, self.cache_heads * self.head_size
        # `decode_layers` takes these shapes, which most models have, and is built for Hopper and later.
        fits = hidden % 64 == 0 and inner % 64 == 0 and self.heads <= 8 * self.cache_heads
        self.takes_one_launch = fits and torch.cuda.get_device_capability() >= (9, 0)
        layers = [f"model.layers.{i}." for i in range(self.layers)]

        def load(prefixes: list[str], rows: dict[str, int], kind: str, *columns: int) -> Tensor:
            """For each prefix, the tensors of those modules, one below another."""
            parts = [fetch(f"{at}{name}.{kind}", (rows[name], *columns)) for at in prefixes for name in rows]
            return torch.cat(parts).to(self.dtype).cuda().view(len(prefixes), -1, *columns)

        def with_weights(weight: Tensor, bias: Tensor | None, norm: Tensor | None) -> Product:
            values, scales = ops.quantize_fp8(weight, "row") if in_fp8 else (weight, None)
            return Product(values, scales, bias, norm, self.epsilon)

        def product(module: str, rows: dict[str, int], columns: int, norm: str | None = None) -> Product:
            rows = {f"{module}.{part}_proj": count for part, count in rows.items()}
            has_bias = config.get("mlp_bias" if module == "mlp" else "attention_bias")
            return with_weights(
                load(layers, rows, "weight", columns),
                load(layers, rows, "bias") if has_bias else None,
                load(layers, {norm: hidden}, "weight") if norm else None,
            )

        of_heads = {"q": of_queries, "k": of_keys, "v": of_keys}
        self.qkv = product("self_attn", of_heads, hidden, "input_layernorm")
        self.output = product("self_attn", {"o": hidden}, of_queries)
        self.gate_and_up = product("mlp", {"gate": inner, "up": inner}, hidden, "post_attention_layernorm")
        self.down = product("mlp", {"down": hidden}, inner)
        self.head_norms = [
            load(layers, {name: self.head_size}, "weight") if config["model_type"] == "qwen3" else None
            for name in ("self_attn.q_norm", "self_attn.k_norm")
        ]
        self.embedding = load(["model."], {"embed_tokens": vocabulary}, "weight", hidden)
        is_tied = config.get("tie_word_embeddings", False)
        head = self.embedding if is_tied else load([""], {"lm_head": vocabulary}, "weight", hidden)
        self.head = with_weights(head, None, load(["model."], {"norm": hidden}, "weight"))


class Batch:
    """Some requests, each with pages of its own for that many tokens."""

    def __init__(self, model: Model, requests: int, most_tokens: int) -> None:
        if requests > MOST_ROWS:
            raise Refusal(f"there are {requests} prompts, and a step takes at most {MOST_ROWS}")
        pages = -(-most_tokens // PAGE_SIZE)
        self.model = model
        # An engine hands pages out as requests grow, so they come in any order.
        self.pages = torch.randperm(requests * pages).view(requests, pages)
        self.angles = rotary_table(model.config, most_tokens)
        shape = (2, model.layers, requests * pages, PAGE_SIZE, model.cache_heads, model.head_size)
        self.cache = torch.empty(shape, dtype=model.dtype, device="cuda")

    def describe(self, requests: Sequence[int], tokens: Sequence[int], positions: Sequence[int]) -> Tensor:
        """All that changes from step to step, on the host: tokens, positions, lengths and slots."""
        at = torch.tensor(positions)
        slots = self.pages[list(requests), at // PAGE_SIZE] * PAGE_SIZE + at % PAGE_SIZE
        return torch.stack([torch.tensor(tokens), at, at + 1, slots])

    def in_one_launch(self, described: Tensor, page_table: Tensor) -> Tensor:
        """The last layer's output."""
        model, (tokens, _, lengths, _) = self.model, described
        x = ops.gather_rows(model.embedding[0], tokens)
        products = [model.qkv, model.output, model.gate_and_up, model.down]
        weights = [*(each.weight for each in products), model.qkv.norm, model.gate_and_up.norm]
        extras = [*(each.bias for each in products), *(each.scales for each in products)]
        settings = [model.epsilon, *model.head_norms, "silu", *extras]
        ops.decode_layers(x, *weights, *self.cache, page_table, lengths, self.angles, *settings)
        return x

    def layer_by_layer(self, described: Tensor, page_table: Tensor) -> Tensor:
        """The same from a chain of kernels. Only the host writes the arguments, so they are `constant`."""
        model, (tokens, positions, lengths, slots) = self.model, described
        x = ops.gather_rows(model.embedding[0], tokens)
        for i, cache in enumerate(self.cache.unbind(1)):
            heads = model.qkv(i, x).view(len(x), -1, model.head_size)
            q, k, v = heads.split([model.heads, model.cache_heads, model.cache_heads], 1)
            turning = (self.angles, "halves", *of_layer(i, *model.head_norms), model.epsilon)
            ops.rotate_and_append(q, k, v, *cache, slots, positions, *turning, constant=True)
            attended = ops.paged_attention(q, *cache, page_table, lengths, constant=True)
            x = model.output(i, attended.flatten(1), residual=x)
            x = model.down(i, model.gate_and_up(i, x, gate="silu"), residual=x)
        return x

    def read_prompts(self, prompts: Sequence[Sequence[int]]) -> None:
        """Fills the cache with all but each prompt's last token, which starts the first step.

        Up to 32 tokens go at once, as if each were a request that shares its pages with the others. They read
        each other's new keys, which only the chain of kernels allows.
        """
        rows = [(i, token, at) for i, prompt in enumerate(prompts) for at, token in enumerate(prompt[:-1])]
        for first in range(0, len(rows), MOST_ROWS):
            requests, tokens, positions = zip(*rows[first : first + MOST_ROWS], strict=True)
            described = self.describe(requests, tokens, positions)
            self.layer_by_layer(described.cuda(), self.pages[list(requests)].cuda())


class Step:
    """One CUDA graph from each request's last token to its next."""

    def __init__(
        self, batch: Batch, temperature: float = 0.0, top_k: int = 50, top_p: float = 0.9, seed: int = 0
    ) -> None:
        self.batch, self.requests = batch, range(len(batch.pages))
        self.described = torch.empty(4, len(self.requests), dtype=torch.int64, device="cuda")
        self.page_table = batch.pages.cuda()
        self.seeds = torch.tensor([seed + each for each in self.requests]).cuda()
        self.graph = torch.cuda.CUDAGraph()
        run_layers = batch.in_one_launch if batch.model.takes_one_launch else batch.layer_by_layer
        with torch.cuda.graph(self.graph):
            self.logits = batch.model.head(0, run_layers(self.described, self.page_table))
            self.tokens = ops.sample(self.logits, self.seeds, self.described[1], temperature, top_k, top_p)

    def __call__(self, tokens: Sequence[int], positions: Sequence[int]) -> list[int]:
        self.described.copy_(self.batch.describe(self.requests, tokens, positions))
        self.graph.replay()
        return list(self.tokens.tolist())


def generate(step: Step, prompts: Sequence[Sequence[int]], count: int) -> Iterator[list[int]]:
    """Gives the next token of each prompt, that many times. The batch has read the prompts."""
    tokens = [prompt[-1] for prompt in prompts]
    for i in range(count):
        tokens = step(tokens, [len(prompt) - 1 + i for prompt in prompts])
        yield tokens


def find_checkpoint(name: str) -> tuple[Path, Config]:
    """The weights are downloaded only if the program can run the model."""
    from huggingface_hub import snapshot_download

    def folder_with(*files: str) -> Path:
        return Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=list(files)))

    config = json.loads((folder_with("config.json") / "config.json").read_bytes())
    check(config)
    return folder_with("config.json", "tokenizer.json", "model*.safetensors"), config


def reader_of(folder: Path) -> Fetch:
    from safetensors import safe_open

    opened = [safe_open(each, "pt") for each in sorted(folder.glob("model*.safetensors"))]
    files = {name: file for file in opened for name in file.keys()}  # noqa: SIM118

    def fetch(name: str, shape: Sequence[int]) -> Tensor:
        if name not in files:
            raise Refusal(f"no model*.safetensors file in {folder} has {name}")
        if (found := files[name].get_tensor(name)).shape != shape:
            raise Refusal(f"{name} has the shape {tuple(found.shape)}, and config.json asks for {shape}")
        return found

    return fetch


def run(given: argparse.Namespace) -> None:
    from tokenizers import Tokenizer

    folder, config = find_checkpoint(given.model)
    tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
    prompts = [tokenizer.encode(each).ids for each in given.prompts]
    if not all(prompts) or given.tokens < 1:
        raise Refusal("each prompt needs at least one token, and so does --tokens")
    most_tokens = max(map(len, prompts)) + given.tokens
    if most_tokens > (limit := config.get("max_position_embeddings", math.inf)):
        raise Refusal(f"a prompt and its new tokens take {most_tokens} positions, and the model has {limit}")
    batch = Batch(Model(config, reader_of(folder), given.fp8), len(prompts), most_tokens)
    batch.read_prompts(prompts)
    step = Step(batch, given.temperature, given.top_k, given.top_p, given.seed)

    ends = config.get("eos_token_id")
    ends = ends if isinstance(ends, list) else [ends]
    answers: list[list[int]] = [[] for _ in prompts]
    unfinished = set(range(len(prompts)))
    torch.cuda.synchronize()
    start = time.perf_counter()
    for tokens in generate(step, prompts, given.tokens):
        for i in unfinished:
            answers[i].append(tokens[i])
        unfinished = {i for i in unfinished if tokens[i] not in ends}
        if not unfinished:
            break
    seconds = time.perf_counter() - start
    for prompt, answer in zip(prompts, answers, strict=True):
        print(tokenizer.decode(prompt + answer))
    print(f"{sum(map(len, answers)) / seconds:.1f} tokens a second", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description="Generates text from a Llama or Qwen3 checkpoint.")
    parser.add_argument("model", help="its name on Hugging Face, or its folder")
    parser.add_argument("prompts", nargs="+", help="up to 32 texts to continue")
    parser.add_argument("--tokens", type=int, default=64, help="the most new tokens for each prompt")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 takes the likeliest token")
    parser.add_argument("--top-k", type=int, default=50)
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fp8", action="store_true", help="round each row of the weights to scaled fp8")
    try:
        run(parser.parse_args())
    except (Refusal, OSError, ValueError) as error:
        sys.exit(f"generate.py: {error}")


if __name__ == "__main__":
    main()
