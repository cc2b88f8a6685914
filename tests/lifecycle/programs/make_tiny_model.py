"""`make_tiny_model.py FOLDER...`: in each, a two-layer Llama with random weights and a word-level tokenizer."""

import sys

import tokenizers
import transformers

words = ["<pad>", "</s>", "<unk>", "Q", "A", ":", "plus", "is", "yes", "no", *map(str, range(40))]
core = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: index for index, word in enumerate(words)}, "<unk>"))
core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
chat = "{% for message in messages %}Q: {{ message.content }} {% endfor %}A:"
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
config = transformers.LlamaConfig(vocab_size=len(words), pad_token_id=0, eos_token_id=1, **sizes)
transformers.set_seed(0)
for folder in sys.argv[1:]:
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=chat, **special).save_pretrained(folder)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
