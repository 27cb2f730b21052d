"""The one tokenizer of a run. Backends get token ids, so neither can add a token of its own."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from weakref import WeakValueDictionary

from jinja2 import TemplateError

from evaluator.contract.model_pin import DESCRIPTION_FILES, folder_pin
from evaluator.engines.interface import Prompt
from evaluator.errors import InputError, first_line
from evaluator.util.imports import import_quietly

# Some chat templates print today's date, which would make one contract a new prompt every day.
_TEMPLATE_DATE = datetime(2025, 1, 1)
_EXCERPT = 30
_REPLY = "the-reply-of-the-model"
INCOMPLETE = "\ufffd"  # what a token decodes to if it has only part of a character


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        """Loads tokenizer.json as it is.

        AutoTokenizer rebuilds a tokenizer from its class's name, and may then not encode as its file says.

        It is used only where there is no tokenizer.json.
        """
        self.folder = folder
        has_file = (folder / "tokenizer.json").exists()
        loader = import_quietly("transformers", "TokenizersBackend" if has_file else "AutoTokenizer")
        remedy = "Save the tokenizer beside the model."
        # Given a config alone, transformers would make up a tokenizer with no vocabulary.
        if not any(folder.glob("tokenizer.*")) and not any(folder.glob("vocab.*")):
            raise InputError(f"model.id: {folder} has no tokenizer. {remedy}")
        try:
            self._tokenizer = loader.from_pretrained(folder, trust_remote_code=False)
            self._backend = self._tokenizer.backend_tokenizer
        except Exception as error:  # The tokenizers library raises bare Exceptions.
            raise InputError(
                f"model.id: cannot load the tokenizer in {folder} ({first_line(error)}). {remedy}"
            ) from error
        self._backend.no_truncation()
        self._backend.no_padding()
        self._anchor = self.encode(["a"], special_tokens=False)[0]
        self._anchor_length = len(self._backend.decode(self._anchor, skip_special_tokens=False))

    @property
    def joins_plainly(self) -> bool:
        """Returns whether whole tokens' texts, put side by side, are always the text of those tokens."""
        return type(self._backend.decoder).__name__ == "ByteLevel"

    @property
    def end_token_ids(self) -> frozenset[int]:
        return frozenset({self._tokenizer.eos_token_id} - {None})

    @cached_property
    def end_of_turn_ids(self) -> frozenset[int]:
        """The added token that the chat template puts right after the model's reply, if it has one."""
        try:
            text = self.exchange("x", _REPLY)
        except (TemplateError, TypeError):  # It needs variables or a system message.
            return frozenset()
        found = self._added_tokens.match(text.partition(_REPLY)[2].lstrip(" "))
        return frozenset([self._backend.token_to_id(found[0])] if found and found[0].strip() else [])

    def as_sent(self, prompt: Prompt) -> str:
        """Returns the text that the model gets, which for a chat is its template filled in."""
        if isinstance(prompt, str):
            return prompt
        if not self._tokenizer.chat_template:
            raise InputError(
                "prompt.chat_template is true, but the model has no chat template. Set it to false."
            )
        try:
            text: str = self._tokenizer.apply_chat_template(
                prompt.messages,
                tokenize=False,
                add_generation_prompt=True,
                strftime_now=_TEMPLATE_DATE.strftime,
                **prompt.variables,
            )
        except (TemplateError, TypeError) as error:
            raise InputError(
                f"the model's chat template failed ({first_line(error)}). "
                "Check prompt.system and prompt.chat_template_kwargs."
            ) from error
        return text + prompt.prefill

    def exchange(self, question: str, reply: str) -> str:
        """Returns a finished turn in the chat template."""
        chat = [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
        return str(
            self._tokenizer.apply_chat_template(chat, tokenize=False, strftime_now=_TEMPLATE_DATE.strftime)
        )

    def template_reads(self, variable: str) -> bool:
        code = re.sub(r"\{#.*?#\}", "", str(self._tokenizer.chat_template), flags=re.DOTALL)
        return re.search(rf"\b{re.escape(variable)}\b", code) is not None

    def encode(self, texts: Sequence[str], *, special_tokens: bool) -> list[list[int]]:
        encodings = self._backend.encode_batch_fast(list(texts), add_special_tokens=special_tokens)
        return [encoding.ids for encoding in encodings]

    def decode(self, token_ids: Sequence[int]) -> str:
        """Returns the tokens' text as a continuation: at the start of a text, SentencePiece would drop a space."""
        text: str = self._backend.decode([*self._anchor, *token_ids], skip_special_tokens=False)
        return text[self._anchor_length :]

    def first_garbled(
        self, texts: Sequence[str], encoded: Sequence[Sequence[int]]
    ) -> tuple[int, str, str] | None:
        """Returns the index of the first text that its tokens do not spell, with both spellings at the fault."""
        decoded = self._backend.decode_batch(encoded, skip_special_tokens=False)
        for index, (text, spelt) in enumerate(zip(texts, decoded, strict=True)):
            if text != spelt and (meant := self._wording(text)) != (got := self._wording(spelt)):
                alike = sum(takewhile(bool, map(eq, meant, got)))
                start = max(0, alike - _EXCERPT // 2)
                return index, meant[start : start + _EXCERPT], got[start : start + _EXCERPT]
        return None

    def _wording(self, text: str) -> str:
        """Leaves out what sound tokenizers alter: added tokens, amounts of space, and Unicode's variants."""
        text = " ".join(unicodedata.normalize("NFKC", self._added_tokens.sub(" ", text)).split())
        return text if text.isprintable() else " ".join("".join(filter(str.isprintable, text)).split())

    @cached_property
    def _added_tokens(self) -> re.Pattern[str]:
        tokens = {token.content for token in self._backend.get_added_tokens_decoder().values()}
        return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


_in_use: WeakValueDictionary[str, Tokenizer] = WeakValueDictionary()


def shared_tokenizer(folder: Path) -> Tokenizer:
    """Returns one tokenizer for all folders with the same files, as each can take 100 MB."""
    pin = folder_pin(folder, DESCRIPTION_FILES)
    tokenizer = _in_use[pin] = _in_use.get(pin) or Tokenizer(folder)
    return tokenizer
