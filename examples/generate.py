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
    return {
        "rope_type": given.get("type", "default"),
        "rope_theta": config.get("rope_theta", 10000.0),
        **given,
    }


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
        frequencies = (frequencies / rope["factor"]).lerp(
            frequencies, ((turns - low) / (high - low)).clamp(0, 1)
        )
    angles = torch.arange(positions)[:, None] * frequencies
    return torch.cat([angles.cos(), angles.sin()], 1).float().cuda()


@dataclass
class Product:
    """A matrix of weights, with the weights of the norm before it."""

    weight: Tensor
    scales: Tensor | None
    bias: Tensor | None
    norm: Tensor | None
    epsilon: float

    def __call__(self, x: Tensor, residual: Tensor | None = None, gate: str = "none") -> Tensor:
        # No kernel of a step writes the weights, so each product loads them while the kernel before it ends.
        return ops.linear(
            x, self.weight, self.bias, residual, self.norm, self.epsilon, gate, self.scales, constant=True
        )


@dataclass
class Layer:
    qkv: Product
    out: Product
    gate_and_up: Product
    down: Product
    query_norm: Tensor | None
    key_norm: Tensor | None


class Model:
    def __init__(self, config: Config, fetch: Fetch, in_fp8: bool = False) -> None:
        check(config)
        self.config, self.fetch, self.in_fp8 = config, fetch, in_fp8
        self.dtype = (
            torch.float16 if config.get("dtype", config.get("torch_dtype")) == "float16" else torch.bfloat16
        )
        self.heads, self.head_size = config["num_attention_heads"], head_size_of(config)
        self.cache_heads = config.get("num_key_value_heads") or self.heads
        self.epsilon = config.get("rms_norm_eps", 1e-6)
        hidden, vocabulary = config["hidden_size"], config["vocab_size"]
        self.layers = [self.layer(f"model.layers.{i}") for i in range(config["num_hidden_layers"])]
        self.embedding = self.load({"model.embed_tokens": vocabulary}, "weight", hidden)
        is_tied = config.get("tie_word_embeddings", False)
        head = self.embedding if is_tied else self.load({"lm_head": vocabulary}, "weight", hidden)
        self.head = self.product(head, None, self.load({"model.norm": hidden}, "weight"))

    def load(self, rows: dict[str, int], kind: str, *columns: int) -> Tensor:
        """The tensors of those modules, one below another."""
        parts = [self.fetch(f"{name}.{kind}", (count, *columns)) for name, count in rows.items()]
        return torch.cat(parts).to(self.dtype).cuda()

    def product(self, weight: Tensor, bias: Tensor | None, norm: Tensor | None) -> Product:
        values, scales = ops.quantize_fp8(weight, "row") if self.in_fp8 else (weight, None)
        return Product(values, scales, bias, norm, self.epsilon)

    def layer(self, name: str) -> Layer:
        hidden, inner = self.config["hidden_size"], self.config["intermediate_size"]
        of_queries, of_keys = self.heads * self.head_size, self.cache_heads * self.head_size

        def product(module: str, rows: dict[str, int], columns: int, norm: str | None = None) -> Product:
            rows = {f"{name}.{module}.{part}_proj": count for part, count in rows.items()}
            has_bias = self.config.get("mlp_bias" if module == "mlp" else "attention_bias")
            return self.product(
                self.load(rows, "weight", columns),
                self.load(rows, "bias") if has_bias else None,
                self.load({f"{name}.{norm}": hidden}, "weight") if norm else None,
            )

        def head_norm(part: str) -> Tensor | None:
            has_norm = self.config["model_type"] == "qwen3"
            return (
                self.load({f"{name}.self_attn.{part}_norm": self.head_size}, "weight") if has_norm else None
            )

        return Layer(
            product("self_attn", {"q": of_queries, "k": of_keys, "v": of_keys}, hidden, "input_layernorm"),
            product("self_attn", {"o": hidden}, of_queries),
            product("mlp", {"gate": inner, "up": inner}, hidden, "post_attention_layernorm"),
            product("mlp", {"down": hidden}, inner),
            head_norm("q"),
            head_norm("k"),
        )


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
        shape = (len(model.layers), 2, requests * pages, PAGE_SIZE, model.cache_heads, model.head_size)
        self.cache = torch.empty(shape, dtype=model.dtype, device="cuda")

    def describe(self, requests: Sequence[int], tokens: Sequence[int], positions: Sequence[int]) -> Tensor:
        """All that changes from step to step, on the host: tokens, positions, lengths and slots."""
        at = torch.tensor(positions)
        slots = self.pages[list(requests), at // PAGE_SIZE] * PAGE_SIZE + at % PAGE_SIZE
        return torch.stack([torch.tensor(tokens), at, at + 1, slots])

    def forward(self, described: Tensor, page_table: Tensor) -> Tensor:
        """The last layer's output. Only the host writes the arguments, so they are `constant` too."""
        model, (tokens, positions, lengths, slots) = self.model, described
        x = ops.gather_rows(model.embedding, tokens)
        for layer, (keys, values) in zip(model.layers, self.cache, strict=True):
            heads = layer.qkv(x).view(len(x), -1, model.head_size)
            q, k, v = heads.split([model.heads, model.cache_heads, model.cache_heads], 1)
            norm = {"query_weight": layer.query_norm, "key_weight": layer.key_norm, "epsilon": model.epsilon}
            ops.rotate_and_append(q, k, v, keys, values, slots, positions, self.angles, **norm, constant=True)
            attended = ops.paged_attention(q, keys, values, page_table, lengths, constant=True)
            x = layer.out(attended.flatten(1), residual=x)
            x = layer.down(layer.gate_and_up(x, gate="silu"), residual=x)
        return x

    def read_prompts(self, prompts: Sequence[Sequence[int]]) -> None:
        """Fills the cache with all but each prompt's last token, which starts the first step.

        Up to 32 tokens go at once, as if each were a request that shares its pages with the others.
        """
        rows = [(i, token, at) for i, prompt in enumerate(prompts) for at, token in enumerate(prompt[:-1])]
        for first in range(0, len(rows), MOST_ROWS):
            requests, tokens, positions = zip(*rows[first : first + MOST_ROWS], strict=True)
            self.forward(self.describe(requests, tokens, positions).cuda(), self.pages[list(requests)].cuda())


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
        with torch.cuda.graph(self.graph):
            self.logits = batch.model.head(batch.forward(self.described, self.page_table))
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
    most_tokens, limit = (
        max(map(len, prompts)) + given.tokens,
        config.get("max_position_embeddings", math.inf),
    )
    if most_tokens > limit:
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
    parser.add_argument(
        "--fp8", action="store_true", help="round the weights to fp8, with a scale for each row"
    )
    try:
        run(parser.parse_args())
    except (Refusal, OSError, ValueError) as error:
        sys.exit(f"generate.py: {error}")


if __name__ == "__main__":
    main()
