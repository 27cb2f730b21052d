"""What a user would write without a harness: generate in batches, and score and store nothing.

python plain_loops.py vllm|transformers JOB.json OUTPUTS.json
"""

import json
import sys
from pathlib import Path
from time import perf_counter
from typing import Any


def with_vllm(job: dict[str, Any], batches: list[list[str]]) -> list[str]:
    from vllm import LLM, SamplingParams

    llm = LLM(job["model"], dtype=job["dtype"], **job["vllm"])
    parameters = SamplingParams(temperature=0, max_tokens=job["new_tokens"], skip_special_tokens=False)
    started = perf_counter()
    outputs = [result.outputs[0].text for batch in batches for result in llm.generate(batch, parameters)]
    Path("seconds.json").write_text(json.dumps(perf_counter() - started))
    return outputs


def with_transformers(job: dict[str, Any], batches: list[list[str]]) -> list[str]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(job["model"], padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(job["model"], dtype=job["dtype"]).to(job["device"])
    outputs = []
    for batch in batches:
        inputs = tokenizer(batch, return_tensors="pt", padding=True).to(job["device"])
        sequences = model.generate(**inputs, do_sample=False, max_new_tokens=job["new_tokens"])
        texts = tokenizer.batch_decode(sequences[:, inputs["input_ids"].shape[1] :])
        outputs += [text.partition(tokenizer.eos_token)[0] for text in texts]
    return outputs


def main() -> None:
    engine, job_file, outputs_file = sys.argv[1:]
    job = json.loads(Path(job_file).read_text())
    prompts, size = job["prompts"], job["batch_size"]
    batches = [prompts[start : start + size] for start in range(0, len(prompts), size)]
    outputs = with_vllm(job, batches) if engine == "vllm" else with_transformers(job, batches)
    Path(outputs_file).write_text(json.dumps(outputs))


if __name__ == "__main__":
    main()
