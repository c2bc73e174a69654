"""Has hatchling compile the kernels into a wheel, or into the source tree for an editable install."""

import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        libraries = runpy.run_path(str(Path(self.root, "native", "build.py")))["build"]()
        if libraries and version != "editable":
            # They are loaded through ctypes, so the wheel suits any Python on this platform.
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data |= {"pure_python": False, "tag": f"py3-none-{platform}"}
            build_data["artifacts"] += [f"/{path.relative_to(self.root).as_posix()}" for path in libraries]
