"""An engine that says what a test tells it to, with a model whose tokens are bytes."""

import json

from evaluator.engines.local.backend import TokenOutput
from evaluator.util.hashing import text_sha256

END = 256
END_OF_TURN = 257


def encode(text):
    return list(text.encode())


def save_byte_model(folder, context=4096):
    """A real tokenizer and config, and weights that only the scripted engine can run on."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    vocabulary = {chr(byte): byte for byte in printable} | {
        chr(256 + i): byte for i, byte in enumerate(others)
    }
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_end|>"])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    described = {
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"},
        "config.json": {
            "model_type": "llama",
            "vocab_size": 258,
            "eos_token_id": END,
            "max_position_embeddings": context,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "hidden_size": 8,
        },
    }
    for name, content in described.items():
        (folder / name).write_text(json.dumps(content))
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))
    return folder


def _box_the_last_word(prompt):
    return "\\boxed{" + prompt.split()[-1] + "}"


def _box_by_seed(prompt, seed):
    return f"\\boxed{{{seed % 3}}}"


class Script:
    """Stands in for an engine class. `reply` maps a prompt to text, or to token ids; `draw` also gets a seed."""

    def __init__(self):
        self.reply, self.draw = _box_the_last_word, _box_by_seed
        self.decodings = []
        self.starts = []
        self.reloads = []
        self.batches = []
        self.closed = 0

    def __call__(self, settings):
        self.starts.append(settings)
        self.model_folder = settings.model_folder
        return self

    def reload(self, settings):
        self.reloads.append(settings)
        self.model_folder = settings.model_folder

    def generate(self, requests, decoding, on_step):
        texts = [bytes(list(request.token_ids)).decode() for request in requests]
        self.batches.append(texts)
        self.decodings.append(decoding)
        # Outputs end out of order, as they do on a real engine.
        for index in sorted(range(len(texts)), key=lambda index: index ^ 1):
            seed = requests[index].seed
            reply = self.reply(texts[index]) if seed is None else self.draw(texts[index], seed)
            tokens = self._complete(reply, decoding, requests[index])
            yield [
                (
                    index,
                    TokenOutput(tokens, [-token / 100 for token in tokens] if decoding.logprobs else None),
                )
            ]

    def _complete(self, reply, decoding, request):
        generated = []
        for token in [*encode(reply), END] if isinstance(reply, str) else reply:
            generated.append(token)
            is_over = token in decoding.end_token_ids or len(generated) == (
                request.max_tokens or decoding.max_new_tokens
            )
            if is_over or (
                decoding.should_stop and decoding.should_stop(request.start_of_output + generated)
            ):
                break
        return generated

    def effective_settings(self):
        return {"engine": "scripted"}

    def close(self):
        self.closed += 1


def asked(script):
    prompts, script.batches[:] = [prompt for batch in script.batches for prompt in batch], []
    return prompts


def stop_at(script, prompt):
    reply = script.reply
    script.reply = lambda asked: 1 / 0 if asked == prompt else reply(asked)


def knowing(prompt, seed=0):
    """Answers a prompt such as "60 Say 7" rightly for about 60% of the numbers."""
    share, *_, number = prompt.split()
    return f"\\boxed{{{number if int(text_sha256(f'{prompt}{seed}'), 16) % 100 < int(share) else -1}}}"
