"""examples/generate.py against transformers. It runs on a GPU or under warpwise-check.

usage: generate_test.py [Tiny | WithoutAWait | Pretrained | RealShapes]...
Tiny is the default. Pretrained downloads a model, and RealShapes needs a GPU.
WithoutAWait must give a finding.
"""

import contextlib
import io
import json
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

import torch
import transformers
from references import warpwise
from tokenizers import Tokenizer, models, pre_tokenizers

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "examples"), str(ROOT / "bench")]
import generate  # noqa: E402
from decode_models import MODELS  # noqa: E402

SMALL = {
    "num_hidden_layers": 2,
    "hidden_size": 96,
    "intermediate_size": 136,
    "vocab_size": 50,
    "head_dim": 64,
}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.1, "eos_token_id": None}
STRETCHED = {**MODELS["Llama-3.2-1B"]["rope_scaling"], "original_max_position_embeddings": 32}
TINY_LLAMA = {
    **SMALL,
    "model_type": "llama",
    "attention_bias": True,
    "mlp_bias": True,
    "rope_scaling": STRETCHED,
}
# Unlike those of the Llama, its sizes let all its layers run in one launch.
TINY_QWEN = {
    **SMALL,
    "model_type": "qwen3",
    "tie_word_embeddings": True,
    "hidden_size": 128,
    "intermediate_size": 192,
}


def random_model(settings, device="cpu"):
    torch.manual_seed(1)
    with torch.device(device), torch.no_grad():
        model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(**settings))
        # They start as ones and zeros, which would hide a mix-up.
        for each in model.parameters():
            if each.dim() == 1:
                each.add_(torch.randn_like(each), alpha=0.2)
    return model.bfloat16().eval()


def output_of_example(*arguments):
    with (
        mock.patch.object(sys, "argv", ["generate.py", *map(str, arguments)]),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        generate.main()
    return output.getvalue()


class Comparison(unittest.TestCase):
    def expect_logits(self, settings, lengths, device="cpu", steps=2):
        """Our logits may stray from those in f32 only a little further than those of transformers do."""
        theirs = random_model(settings, device)
        weights = theirs.state_dict()
        prompts = [torch.randint(settings["vocab_size"], (each,)).tolist() for each in lengths]
        model = generate.Model(theirs.config.to_dict(), lambda name, shape: weights[name])
        batch = generate.Batch(model, len(prompts), max(lengths) + steps)
        batch.read_prompts(prompts)
        step = generate.Step(batch)
        tokens, logits = zip(
            *((each, step.logits.cpu()) for each in generate.generate(step, prompts, steps)), strict=True
        )
        ours = torch.stack(logits, 1).float()
        self.assertEqual(torch.tensor(tokens).T.tolist(), ours.argmax(-1).tolist())

        def logits_of(reference):
            texts = [prompt + [each[i] for each in tokens[:-1]] for i, prompt in enumerate(prompts)]
            with torch.no_grad():
                results = [
                    reference(torch.tensor([each], device=device), logits_to_keep=steps) for each in texts
                ]
            return torch.cat([each.logits for each in results]).float().cpu()

        # Converting the model has rounded its rotary frequencies too.
        theirs.model.rotary_emb = type(theirs.model.rotary_emb)(theirs.config).to(device)
        in_bf16 = logits_of(theirs)
        exact = logits_of(theirs.float())
        our_error, their_error = (
            (each - exact).norm(dim=-1) / exact.norm(dim=-1) for each in (ours, in_bf16)
        )
        print(f"relative error: ours {our_error.max():.4f}, transformers in bf16 {their_error.max():.4f}")
        self.assertLess(our_error.max(), 1.5 * their_error.max())


class Tiny(Comparison):
    def test_llama(self):
        self.expect_logits(TINY_LLAMA, [3, 1, 34])

    def test_qwen3(self):
        self.expect_logits(TINY_QWEN, [5, 2])

    def test_the_command_and_what_it_refuses(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        random_model(TINY_QWEN).save_pretrained(folder)
        tokenizer = Tokenizer(models.WordLevel({f"w{i}": i for i in range(50)}, "w0"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.save(str(folder / "tokenizer.json"))
        self.assertRegex(
            output_of_example(folder, "w3 w4", "w5", "--tokens", 2), r"^w3 w4 w\d+ w\d+\nw5 w\d+ w\d+\n$"
        )

        config = json.loads((folder / "config.json").read_text())
        for change, arguments, reason in [
            ({"model_type": "gpt2"}, ["w1"], "type is 'gpt2'"),
            ({"head_dim": 80}, ["w1"], "head size is 80"),
            ({"rope_parameters": {"rope_type": "yarn"}}, ["w1"], "rotary embedding is 'yarn'"),
            ({"quantization_config": {"bits": 4}}, ["w1"], "quantisation"),
            ({"use_sliding_window": True}, ["w1"], "sliding_window"),
            ({"tie_word_embeddings": False}, ["w1"], "has lm_head.weight"),
            ({"num_attention_heads": 2}, ["w1"], r"shape \(256, 128\)"),
            ({"max_position_embeddings": 60}, ["w1"], "65 positions"),
            ({}, [""], "at least one token"),
            ({}, ["w1"] * 33, "at most 32"),
        ]:
            (folder / "config.json").write_text(json.dumps(config | change))
            with self.subTest(reason), self.assertRaisesRegex(SystemExit, reason):
                output_of_example(folder, *arguments)


class WithoutAWait(Comparison):
    def test_the_append_to_the_cache(self):
        ready = warpwise.torch._binding.ready_library

        def without_waits(launcher, *arguments):
            library = ready(launcher, *arguments)
            removal = "#include <warpwise/tile.cuh>\n#define dependency_wait(...) void()\n"
            return (
                replace(library, source=removal + library.source)
                if launcher == "rotate_and_append"
                else library
            )

        with mock.patch.object(warpwise.torch._binding, "ready_library", without_waits):
            self.expect_logits(TINY_QWEN, [2], steps=1)


class Pretrained(unittest.TestCase):
    def test_eight_greedy_tokens(self):
        name, prompt = "HuggingFaceTB/SmolLM2-135M-Instruct", "Once upon a time"
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        theirs = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        given = tokenizer(prompt, return_tensors="pt")
        expected = theirs.generate(**given, do_sample=False, max_new_tokens=8)[0]
        self.assertEqual(len(expected), given.input_ids.shape[1] + 8)
        ours = output_of_example(name, prompt, "--tokens", 8)
        print(ours)
        self.assertEqual(ours, tokenizer.decode(expected) + "\n")


class RealShapes(Comparison):
    def test_each_model(self):
        for name, settings in MODELS.items():
            with self.subTest(name):
                self.expect_logits(settings, [1, 700, 33, 129, 260], "cuda")


if __name__ == "__main__":
    unittest.main(defaultTest="Tiny")
