"""Continues a text with distilgpt2, which it downloads. An ordinary script, for CUDA.

python -m farshore.torch examples/python/torch_text.py "The far shore of the lake"
"""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"

tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME).to("cuda")
prompt = tokenizer(" ".join(sys.argv[1:]) or "The far shore of the lake", return_tensors="pt")
tokens = model.generate(**prompt.to("cuda"), max_new_tokens=40, no_repeat_ngram_size=3)
print(tokenizer.decode(tokens[0]))
