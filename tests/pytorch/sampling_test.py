"""The operators of the whole sampler against float64 and transformers' own filters.

It runs on a GPU or under warpwise-check. The kernels have their thorough tests in C++.
"""

import unittest

import torch
from references import ops
from transformers import RepetitionPenaltyLogitsProcessor, TopKLogitsWarper, TopPLogitsWarper

COLUMNS = 320


def on_device(**tensors):
    return {name: each.cuda() for name, each in tensors.items()}


def packed(bits):
    return (bits.unflatten(-1, (-1, 32)).long() << torch.arange(32)).sum(-1).int()


class Sampler(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(5)

    def test_the_settings_of_each_rows_request(self):
        logits, requests = 2 * torch.randn(4, COLUMNS), torch.tensor([2, 0, 2, -1])
        prompts, generated = torch.randint(COLUMNS, (2, 3, 60))
        counts = torch.zeros(3, COLUMNS, dtype=torch.int32)
        in_prompt = counts.scatter(-1, prompts, 1) != 0
        counts = counts.scatter_add(-1, generated, counts + 1)
        bias_tokens, bias_values = torch.randperm(COLUMNS)[:12].view(3, 4), 5 * torch.randn(3, 4)
        temperatures, frequencies = torch.tensor([0.7, 0.0, 1.4]), torch.tensor([0.5, 0.0, -0.2])
        state = on_device(
            requests=requests,
            seeds=torch.tensor([7, 8, 9]),
            offsets=torch.arange(4),
            temperatures=temperatures,
            counts=counts,
            in_prompt=packed(in_prompt),
            bias_tokens=bias_tokens,
            bias_values=bias_values,
            frequency_penalties=frequencies,
        )
        numbers = {"top_k": 30, "top_p": 0.8, "repetition_penalty": 1.3, "presence_penalty": 0.4}
        results = ops.sample_with_best(logits.cuda(), 40, "after_filters", **state, **numbers)
        tokens, logarithms, ranks, best, best_logarithms = (each.cpu() for each in results)

        own = requests[:3]
        x = logits[:3].double().scatter_add(-1, bias_tokens[own], bias_values[own].double())
        x = RepetitionPenaltyLogitsProcessor(1.3)(torch.cat([prompts, generated], -1)[own], x)
        x = (x - frequencies[own, None] * counts[own] - 0.4 * (counts[own] > 0)) / temperatures[own, None]
        expected = TopPLogitsWarper(0.8)(None, TopKLogitsWarper(30)(None, x)).log_softmax(-1).float()
        self.assertTrue(torch.equal(best[:3].long(), x.topk(40).indices))
        torch.testing.assert_close(best_logarithms[:3], expected.gather(-1, best[:3].long()))
        torch.testing.assert_close(logarithms[:3], expected.gather(-1, tokens[:3, None].long())[:, 0])
        self.assertTrue(logarithms[:3].isfinite().all())
        self.assertEqual(best[range(3), ranks[:3] - 1].tolist(), tokens[:3].tolist())
        self.assertEqual((tokens[3].item(), ranks[3].item()), (0, 0))

    def test_a_lone_requests_seed_is_its_own_in_any_row(self):
        logits, zeros = torch.zeros(6, COLUMNS, device="cuda"), torch.zeros(6, device="cuda").long()
        tokens = ops.sample_with_best(logits, 0, "raw", zeros[:1], zeros, requests=zeros)[0]
        self.assertEqual(len(tokens.unique()), 1)

    def test_the_orders_by_name(self):
        logits = torch.tensor([[0.4, 0.3, 0.14, 0.1, 0.06]], device="cuda").log()
        for order, kept in (("transformers", 2), ("vllm", 1), ("sglang", 2)):
            found = ops.sample_with_best(logits, 5, "after_filters", top_p=0.55, min_p=0.5, order=order)[4]
            self.assertEqual(found.isfinite().sum().item(), kept, order)
        for order, kept in (("transformers", 1), ("sglang", 2)):
            found = ops.sample_with_best(logits, 5, "after_filters", top_k=2, top_p=0.55, order=order)[4]
            self.assertEqual(found.isfinite().sum().item(), kept, order)

    def test_verify_draft(self):
        logits = torch.randn(3, 3, COLUMNS)
        best = logits.argmax(-1)
        drafts = best[:, :2].clone()
        drafts[1, 1], drafts[2, 0] = logits[1, 1].argmin(), -1
        expected = [best[0].tolist(), [*best[1, :2].tolist(), -1], [best[2, 0].item(), -1, -1]]
        logits, drafts = logits.cuda(), drafts.cuda()
        tokens, counts = ops.verify_draft(logits, drafts, None, temperature=0.0, index_dtype=torch.int64)
        self.assertEqual((tokens.tolist(), counts.tolist()), (expected, [3, 2, 1]))

        # A draft that the drafter thought less likely than the target does is always accepted.
        tiny = torch.full((3, 2, COLUMNS), 1e-9, device="cuda")
        _, counts, logarithms, *_ = ops.verify_draft_with_best(logits, drafts, tiny, 1, "raw")
        self.assertEqual(counts.tolist(), [3, 3, 1])
        of_drafts = logits[:2, :2].log_softmax(-1).gather(-1, drafts[:2, :, None])[..., 0]
        torch.testing.assert_close(logarithms[:2, :2], of_drafts)

    def test_top_k_indices_through_a_page_table(self):
        scores, table = torch.randn(2, COLUMNS), torch.randperm(40).view(2, 20)
        columns = scores.topk(9).indices
        self.assertEqual(ops.top_k_indices(scores.cuda(), 9).tolist(), columns.tolist())
        slots = ops.top_k_indices(scores.cuda(), 9, page_table=table.cuda(), page_size=16)
        self.assertEqual(slots.tolist(), (table.gather(-1, columns // 16) * 16 + columns % 16).tolist())


if __name__ == "__main__":
    unittest.main()
