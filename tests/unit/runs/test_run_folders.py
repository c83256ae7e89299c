import os
import stat

import pytest

from interpose.runs import job
from interpose.runs.writer import ProcessFolder

TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_ERROR_FILE": "/tmp/torchelastic_a/none_b/attempt_0/{}/e.json"}


@pytest.fixture
def launch(monkeypatch):
    return lambda variables: monkeypatch.setattr(os, "environ", variables)


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ({}, None),
        ({"OMPI_COMM_WORLD_RANK": "3"}, 3),
        ({"SLURM_PROCID": "1", "RANK": "9", "LOCAL_RANK": "1"}, 9),
        ({"PMI_RANK": "12", "LOCAL_RANK": "4"}, 12),
        ({"RANK": "-1", "SLURM_PROCID": "2"}, 2),
        ({"RANK": ""}, None),
    ],
)
def test_rank(launch, variables, rank):
    launch(variables)
    assert job.rank() == rank


@pytest.mark.parametrize(
    ("variables", "shared"),
    [
        ({}, False),
        (TORCHRUN, True),
        ({"TORCHELASTIC_RUN_ID": "../up"}, True),
        ({"PMIX_NAMESPACE": "prterun-a-1@1"}, True),
        ({"SLURM_JOB_ID": "5", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}, True),
        ({"SLURM_JOB_ID": "5", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1"}, False),
        ({"SLURM_JOB_ID": "5"}, False),
    ],
)
def test_only_the_ranks_of_a_job_share_a_folder(tmp_path, launch, variables, shared):
    folders = []
    for rank in (0, 1):
        launch({name: value.format(rank) for name, value in variables.items()})
        folders.append(job.run_folder(None, tmp_path))
    assert (folders[0] == folders[1]) == shared
    assert folders[1].parent == tmp_path / "interpose.out"
    assert (tmp_path / "interpose.out/latest").resolve() == folders[1]
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in (*folders, folders[0].parent)} == {0o700}


def test_a_chosen_folder_gets_no_link_beside_it(tmp_path):
    assert job.run_folder(tmp_path / "out", tmp_path) == tmp_path / "out"
    assert os.listdir(tmp_path) == ["out"]


def test_the_search_for_a_free_number_goes_on_where_it_ended(tmp_path):
    folder, taken, tries = ProcessFolder(tmp_path, {}), [], []
    for _ in range(50):
        taken.append(next(name for name in folder.numbered("k") if tries.append(name) or name not in taken))
    assert taken == ["k", *(f"k.{turn}" for turn in range(2, 51))] and len(tries) < 100
