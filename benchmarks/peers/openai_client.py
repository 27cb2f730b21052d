"""The official client alone, in threads, as a peer. It prints its seconds.

python -m benchmarks.peers.openai_client URL THREADS REQUESTS
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import openai


def main(url: str, threads: int, requests: int) -> None:
    def send(client: openai.OpenAI) -> None:
        for _ in range(requests // threads):
            client.post("/completions", body={"model": "served", "prompt": "1 + 1 ="}, cast_to=object)

    clients = [openai.OpenAI(base_url=url, api_key="none") for _ in range(threads)]
    started = perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(send, clients))
    print(perf_counter() - started)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
