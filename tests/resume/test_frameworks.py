"""Trainers that are handed their checkpoint, with no change to the script."""

import shutil

import pytest
from harness import FORKING, KILLED, job
from resume.resuming import assert_resumed, starts, weights

pytestmark = pytest.mark.torch


def test_hugging_faces_trainer_ends_with_the_weights_of_an_unbroken_run(box):
    unbroken = box.finish(box.spawn([*FORKING, "hf_trainer.py"]))
    shutil.rmtree(box.folder / "out")
    result = box.watch(*FORKING, "hf_trainer.py", 25, options=["--resumable"])
    assert_resumed(result, 20)
    assert weights(result) == weights(unbroken)
    assert "resumed from out/checkpoint-20; about 5 steps lost" in result.said


def test_the_checkpoint_that_a_run_began_with_gives_way_to_its_own(box):
    first = box.watch("python", "hf_trainer.py", 15)
    first.assert_not_relaunched(KILLED, "resume_from_checkpoint='out/checkpoint-10'")
    (box.folder / "out/checkpoint-10").rename(box.folder / "start")
    result = box.watch("python", "hf_trainer.py", 35, env={"START_FROM": "start"}, options=["--resumable"])
    assert (result.report["outcome"], starts(result)) == ("recovered", [10, 30]), result.said


LIGHTNING = """
        import lightning
        from faults import die_once, say

        class Model(lightning.LightningModule):
            def __init__(self, dies_at=25):
                super().__init__()
                self.layer, self.lr, self.dies_at = new_model(), 0.001, dies_at

            def on_train_start(self):
                say(f"begins at {self.global_step}")

            def training_step(self, batch, _):
                self.global_step == self.dies_at and die_once("training")
                return self.layer(batch).square().mean()

            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters(), self.lr)

        def new_trainer(folder):
            saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, every_n_train_steps=10)
            return lightning.Trainer(accelerator="cpu", max_steps=40, callbacks=[saver], logger=False)

        data = torch.utils.data.DataLoader(torch.rand(10, 3))
        """


def test_lightnings_training_is_resumed_and_its_search_for_a_learning_rate_is_not(box):
    search = "lightning.pytorch.tuner.Tuner(trainer).lr_find(model, data, num_training=15, update_attr=False)"
    body = f'trainer, model = new_trainer("out"), Model(); {search}; trainer.fit(model, data)'
    box.write("train.py", job(LIGHTNING + body))
    result = box.watch("python", "train.py", options=["--resumable"])
    assert_resumed(result, 0, 0, 20)
    assert "resumed from out/epoch=1-step=20.ckpt; about 5 steps lost" in result.said


@pytest.mark.parametrize("dies_at", [5, 25])
def test_a_training_that_the_script_has_finished_is_not_run_again(box, dies_at):
    body = f'new_trainer("first").fit(Model(None), data); new_trainer("second").fit(Model({dies_at}), data)'
    box.write("train.py", job(LIGHTNING + body))
    result = box.watch("python", "train.py", options=["--resumable"])
    result.assert_not_relaunched(KILLED, "an earlier training in this script has saved first/epoch=3-step=40.ckpt")


def test_a_trainer_of_your_own_is_a_table_in_the_settings(box):
    trainer = """
        from faults import die_once, say

        class Runner:
            def store(self, where):
                torch.save({"done": self.done}, where)

            def run(self, restore=None):
                self.done = torch.load(restore)["done"] if restore else 0
                say(f"begins at {self.done}")
                while self.done < 3:
                    train()
                    self.done += 1
                    self.store(f"state{self.done}")
                    self.done == 2 and die_once("training")"""
    box.write("house.py", job(trainer))
    box.write("train.py", "import house\nhouse.Runner().run()")
    table = 'module = "house"\ntrain = "Runner.run"\nkeyword = "restore"\nsave = "Runner.store"\npath = "where"'
    box.write("ddp-watch.toml", f"[[frameworks]]\n{table}\n")
    assert_resumed(box.watch("python", "train.py", options=["--resumable"]), 2)
