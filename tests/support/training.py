"""A real training job of a few steps."""

import evaluator

SUMS = [{"problem": f"{n} + 1 =", "answer": n + 1} for n in range(8)]


def trained(kind, model, folder, callbacks, *, steps=4, resume=None, **more):
    import trl
    from datasets import Dataset

    settings = {
        "output_dir": folder,
        "max_steps": steps,
        "save_steps": 2,
        "logging_steps": 1,
        "learning_rate": 1e-2,
    }
    settings |= {"per_device_train_batch_size": 4, "report_to": "tensorboard", "use_cpu": True, "bf16": False}
    if kind == "SFT":
        rows = [{"prompt": each["problem"], "completion": f" {each['answer']}"} for each in SUMS]
    else:
        rows = [{"prompt": each["problem"], "answer": each["answer"]} for each in SUMS]
        settings |= {"num_generations": 2, "max_completion_length": 4}
        more["reward_funcs"] = [evaluator.reward, evaluator.make_reward(fallback=True), length]
    config = getattr(trl, f"{kind}Config")(**settings)
    trainer = getattr(trl, f"{kind}Trainer")(
        str(model), args=config, train_dataset=Dataset.from_list(rows), callbacks=callbacks, **more
    )
    trainer.train(resume_from_checkpoint=resume)
    return trainer


def length(completions, **_):
    return [float(len(text)) for text in completions]
