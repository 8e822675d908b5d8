"""Models of real shapes with random weights, and texts of real lengths: nothing is downloaded."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import AddedToken

from lg_cotrain.data.catalogue import BENCHMARKS
from lg_cotrain.data.samples import load_tickets
from lg_cotrain.data.tasks import Examples
from lg_cotrain.hardware import hushed

# The median number of RoBERTa's tokens in a text, and the deviation of its logarithm.
LENGTHS = {
    "imdb": (243, 0.66),
    "ag_news": (52, 0.30),
    "amazon_review": (87, 0.59),
    "yahoo_answers": (119, 0.81),
    "yelp_review": (122, 0.87),
}
SHAPES = {"tiny": (2, 64), "small": (12, 384), "base": (12, 768)}  # layers, width


@cache
def words() -> list[str]:
    tickets = load_tickets()
    texts = (text.lower() for (text,) in tickets.train.rows)
    found = {word for text in texts for word in text.split() if word.isalpha()}
    return sorted(found | set(tickets.task.classes))


def _save(model: Any, folder: Path) -> str:
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokenizer = transformers.BertTokenizer(
        {word: k for k, word in enumerate(special + words())},
        model_max_length=512,
        eos_token="[SEP]",
        model_input_names=["input_ids", "attention_mask"],
    )
    tokenizer.add_tokens([AddedToken("\n", normalized=False)])
    with hushed():
        model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def random_encoder(shape: str, parent: Path) -> str:
    """The folder of a BERT of one of SHAPES."""
    layers, width = SHAPES[shape]
    config = transformers.BertConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=4 * width,
        num_attention_heads=width // 64,
    )
    torch.manual_seed(0)
    return _save(transformers.BertModel(config), parent / shape)


def random_llms(parent: Path) -> dict[str, str]:
    """The folders of a tiny causal model and a tiny sequence-to-sequence one."""
    shared = {"vocab_size": len(words()) + 6, "pad_token_id": 0, "eos_token_id": 3}
    llama = transformers.LlamaConfig(
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        **shared,
    )
    t5 = transformers.T5Config(
        d_model=64, d_ff=64, num_layers=2, decoder_start_token_id=0, **shared
    )
    torch.manual_seed(0)
    return {
        "causal": _save(transformers.LlamaForCausalLM(llama), parent / "causal"),
        "seq2seq": _save(transformers.T5ForConditionalGeneration(t5), parent / "t5"),
    }


def random_texts(benchmark: str, rows: int) -> Examples:
    """Random words, as many to a text as the benchmark has tokens, with its classes in turn."""
    rng, (median, spread) = np.random.default_rng(0), LENGTHS[benchmark]
    lengths = np.ceil(rng.lognormal(np.log(median), spread, rows)).astype(int)
    vocabulary = np.array(words())
    texts = [(" ".join(rng.choice(vocabulary, n)),) for n in lengths]
    return Examples(texts, np.arange(rows) % BENCHMARKS[benchmark].task.n_classes)
