"""A worker's engine and models, in this process."""

import asyncio
import shutil
from dataclasses import fields

from sayso_backend.engine.devices.device import find_device
from sayso_backend.engine.runtime import Engine, EngineOptions
from sayso_backend.service.ipc import Job, WorkerOptions
from sayso_backend.service.worker.open_models import OpenModels
from sayso_backend.settings import BackendSettings


class Worker:
    def __init__(self, home, keep_warm=0, **flags):
        settings = BackendSettings(home=home, **flags)
        options = WorkerOptions(**{each.name: getattr(settings, each.name) for each in fields(WorkerOptions)})
        self.engine = Engine(find_device("cpu", 1), EngineOptions(keep_warm=keep_warm))
        self.closed = asyncio.Event()
        self.models = OpenModels(self.engine, options, self.closed.set)

    def use(self, path, label="model", action="synthesize"):
        return self.models.use(Job(action, label, [str(path)], "", [], "request"))


def replace_file(path):
    shutil.copy(path, copy := path.with_suffix(".new"))
    copy.replace(path)
