"""A torch.compile suite on real models, made small: Llama and BERT from transformers, on Inductor."""

import torch
from transformers import BertConfig, BertModel, LlamaConfig, LlamaForCausalLM

TOKENS = torch.arange(16).view(2, 8)
SIZES = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}


def pool(hidden):
    return hidden.mean(1)


def embed(model, tokens):
    return pool(model(tokens).last_hidden_state)


def test_small():
    torch.compile(lambda x: (x.sin() + 1).sum())(torch.ones(8))


@torch.no_grad()
def test_llama():
    config = LlamaConfig(**SIZES, num_hidden_layers=1, use_cache=False)
    llama = torch.compile(LlamaForCausalLM(config).eval())
    assert llama(TOKENS).logits.shape == (2, 8, 64)


@torch.no_grad()
def test_bert():
    bert = BertModel(BertConfig(**SIZES, num_hidden_layers=1)).eval()
    assert torch.compile(embed)(bert, TOKENS).shape == (2, 32)
