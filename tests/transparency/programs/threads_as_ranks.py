"""Two threads are the ranks of a raw gloo group. A side thread dies, and the main thread ends before the trainer."""

import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from common import dist, join, train

store = dist.HashStore()


def rank(number):
    values = torch.tensor([number + 1.0])
    dist.ProcessGroupGloo(store, number, 2).allreduce([values]).wait()
    return values.item()


def upload_metrics():
    raise ConnectionRefusedError(111, "Connection refused")


def trainer():
    threading.main_thread().join()
    join()
    uploader = threading.Thread(target=upload_metrics, name="uploader")
    uploader.start()
    uploader.join()
    print(train(stock=True), sorted(thread.name for thread in threading.enumerate()))
    dist.destroy_process_group()


with ThreadPoolExecutor(2) as threads:
    print(list(threads.map(rank, range(2))))
threading.Thread(target=trainer, name="trainer").start()
