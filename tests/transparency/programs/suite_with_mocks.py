"""A passing test suite, with mocks of torch, and a last test which expects a rank to fail."""

import os
import time
import unittest
from unittest import mock

import torch
from common import codes, dist, join, start, train


def misconfigured(rank, port):
    os.environ.pop("MASTER_ADDR", None)
    dist.init_process_group("gloo", rank=rank, world_size=1)


class Suite(unittest.TestCase):
    def test_1_autospec(self):
        with mock.patch("torch.distributed.init_process_group", autospec=True) as init:
            join(3, 8, 1234)
            init.assert_called_once_with(backend="gloo", init_method=mock.ANY, rank=3, world_size=8, timeout=mock.ANY)
            self.assertRaises(TypeError, init, no_such_option=1)

    def test_2_pretends_to_have_gpus(self):
        with mock.patch("torch.cuda.device_count", return_value=8), mock.patch.dict(os.environ, clear=True):
            self.assertEqual(torch.cuda.device_count(), 8)
            train()

    def test_3_saves_while_open_is_mocked(self):
        with mock.patch("builtins.open", mock.mock_open()) as opened, mock.patch("os.getpid") as getpid:
            torch.save({}, "empty.pt")
        opened.assert_not_called()
        getpid.assert_not_called()

    def test_4_times_with_a_scripted_clock(self):
        join()
        self.addCleanup(dist.destroy_process_group)
        with mock.patch("time.time", side_effect=[10.0, 12.5]):
            began = time.time()
            train()
            self.assertEqual(time.time() - began, 2.5)

    def test_5_a_rank_refuses_bad_settings(self):
        self.assertEqual(codes(start(misconfigured, 1)), [1])


unittest.main()
