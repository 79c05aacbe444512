import pytest
from helpers import QUICK, chinese_rows, kpce, write_jsonl
from hypothesis import settings

import kpce_ray
from kpce_ray.cluster.jobs import Job
from kpce_ray.cluster.session import ray_session
from kpce_ray.config import load_settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The packaged sample, run by the real command with default settings and its own Ray."""
    out = tmp_path_factory.mktemp("demo")
    return out, kpce("demo", "--out", out)


@pytest.fixture(scope="session")
def model(demo):
    return demo[0] / "model"


@pytest.fixture(scope="session")
def extractor(model):
    return kpce_ray.load(model)


@pytest.fixture(scope="session")
def shared_ray():
    with ray_session():
        yield


@pytest.fixture
def job(shared_ray):
    def make(entities, out, *overrides, **options):
        return Job(entities, out, load_settings(None, [*QUICK, *overrides]), **options)

    return make


@pytest.fixture(scope="session")
def chinese_model(shared_ray, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chinese")
    entities = write_jsonl(folder / "entities.jsonl", chinese_rows())
    Job(entities, folder / "model", load_settings(None, ["classifier.min_steps=0", "extractor.min_steps=80"])).train()
    return folder / "model"
