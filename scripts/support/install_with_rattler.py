"""Usage: install_with_rattler.py PREFIX PACKAGE... For machines without micromamba, mamba or conda."""

import asyncio
import sys

import rattler


async def install(prefix: str, packages: list[str]) -> None:
    specs = [rattler.MatchSpec(package, strict=False) for package in packages]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
