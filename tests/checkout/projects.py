"""Small projects whose dependency is a local wheel, so that installing them asks no registry."""

import subprocess
import zipfile

from uv import find_uv_bin

from gate.checkout.export import export
from gate.checkout.project import find_project


def write_wheel(folder, name, version):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(zipfile.ZipInfo(path), text)


def uv(*args, cwd):
    done = subprocess.run([find_uv_bin(), *map(str, args)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pyproject(name, dependencies=(), more=""):
    return (
        f'[project]\nname = "{name}"\nversion = "3.1"\nrequires-python = ">=3.11"\n'
        f"dependencies = {list(dependencies)}\n{more}\n"
        '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    )


def exported(repo, dest, commit=None, config="gate.yaml", **options):
    return export(find_project(repo.path / config), commit, dest, **options)
