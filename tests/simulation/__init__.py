"""A simulated NVIDIA card.

Real: evaluator, and vLLM's CUDA platform, config, choice of attention, layers, cache planning and scheduler.
Simulated: NVML, torch.cuda, the card's memory, and the forward pass. No kernel runs, and no graph is captured.
"""
